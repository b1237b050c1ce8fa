package jetstream

// enum is a setting whose zero value is its default, under the name that String gives it.
type enum interface {
	~string
	String() string
}

// readEnum reads the default's name as the zero value, so that a config from the
// server compares equal to one that leaves the setting out.
func readEnum[E enum](e *E, text []byte) error {
	var zero E
	if *e = E(text); string(text) == zero.String() {
		*e = zero
	}
	return nil
}
