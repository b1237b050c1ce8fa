package envelope

import "strconv"

// Notices returns the subject on which operators tell workers of a change.
func (r Retries) Notices() string { return r.Prefix() + "trial.notice" }

// Answer returns the subject of a worker's answer to a notice, given the notice's stream sequence.
func (r Retries) Answer(notice uint64, worker string) string {
	return r.Prefix() + "trial.answer." + strconv.FormatUint(notice, 10) + "." + worker
}

// Pause returns the subject that holds a message while a key, which is a KeyToken, is paused.
func (r Retries) Pause(key string) string { return r.Prefix() + "trial.pause." + key }

// Report returns the subject on which a worker says which keys it holds up.
func (r Retries) Report(worker string) string { return r.Prefix() + "trial.report." + worker }

// Notes returns the subject prefix of notes, which hold the failure history of NAKed messages. due
// selects the notes for the retry stream's consumer instead of those for the source consumer.
func (r Retries) Notes(due bool) string {
	if due {
		return r.Prefix() + "trial.history.due."
	}
	return r.Prefix() + "trial.history.source."
}

// Note returns the subject of the note for one delivered message.
func (r Retries) Note(due bool, delivered Origin) string { return r.Notes(due) + delivered.key() }
