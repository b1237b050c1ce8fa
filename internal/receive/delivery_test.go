package receive

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

// One word more moves a slab of small messages to the next size class, which costs about 5% of the CPU for each.
func TestADeliveryStaysSmall(t *testing.T) {
	assert.LessOrEqual(t, int(unsafe.Sizeof(Delivery{})), 136)
}
