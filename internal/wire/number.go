package wire

import "math"

// ParseUint reads a decimal number that has nothing but digits. Unlike strconv,
// it takes bytes, inlines well and allocates nothing when it fails.
func ParseUint[T string | []byte](s T) (n uint64, ok bool) {
	const safeDigits = 19
	for i := range len(s) {
		digit := uint64(s[i] - '0')
		if digit > 9 || i >= safeDigits && n > (math.MaxUint64-digit)/10 {
			return 0, false
		}
		n = n*10 + digit
	}
	return n, len(s) > 0
}
