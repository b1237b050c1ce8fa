package console

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestNumbersAndTimesAreWordedForAPerson(t *testing.T) {
	t.Parallel()
	now := time.Now()
	for _, row := range [][2]string{
		{"999", grouped(999)},
		{"1,234,567", grouped(1_234_567)},
		{"1 retry", counted(1, "retry")},
		{"1,000 retries", counted(1000, "retry")},
		{"1 byte", byteSize(1)},
		{"1.5 KiB", byteSize(1536)},
		{"8.0 MiB", byteSize(8 << 20)},
		{"under 1 ms", span(0)},
		{"59 s", span(time.Minute - 1)},
		{"1 min 30 s", span(90 * time.Second)},
		{"10 min", span(630 * time.Second)},
		{"2 d 1 h", span(49 * time.Hour)},
		{"just now", relative(now, now)},
		{"in 1 s", relative(now.Add(time.Millisecond), now)},
		{"1 min ago", relative(now.Add(-90*time.Second), now)},
		{"in 1 h 5 min", relative(now.Add(65*time.Minute), now)},
		{"aé", clip("aé", 3)},
		{"a…", clip("aéb", 2)},
		{"\x80\x80…", clip("\x80\x80\x80\x80\x80\x80", 5)},
	} {
		assert.Equal(t, row[0], row[1])
	}
}
