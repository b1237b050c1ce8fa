package pull

import "github.com/reprise-go/reprise/internal/wire"

// Pin returns the id under which the consumer has pinned this client, or "".
func (m *Machine) Pin() string { return m.pinID }

// SetPin sets the pin, which an earlier run has obtained.
func (m *Machine) SetPin(id string) { m.pinID = id }

// takePin saves the pin id from a delivery's header block. It returns how many bytes the server has
// added to the message for that field. The server does not count those bytes against the pull.
func (m *Machine) takePin(header string) (added int) {
	const key = "Nats-Pin-Id"
	id, _ := wire.Field(header, key)
	if !IsWord(id) {
		return 0
	}
	if id != m.pinID {
		m.pinID = string([]byte(id)) // A copy, so that it does not keep the message alive.
	}
	if added = len(key+": "+wire.CRLF) + len(id); len(header) == added+len(wire.HeaderStart+wire.CRLF) {
		return len(header)
	}
	return added
}
