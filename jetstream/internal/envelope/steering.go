package envelope

import "strconv"

// Notices returns the subject on which operators tell workers of a change.
func (r Retries) Notices() string { return r.Prefix() + "trial.notice" }

// Answer returns the subject of a worker's answer to the notice with a sequence.
func (r Retries) Answer(notice uint64, worker string) string {
	return r.Prefix() + "trial.answer." + strconv.FormatUint(notice, 10) + "." + worker
}

// Pause returns the subject that holds a message while a key, which is a KeyToken, is paused.
func (r Retries) Pause(key string) string { return r.Prefix() + "trial.pause." + key }

// Report returns the subject on which a worker says which keys it holds up.
func (r Retries) Report(worker string) string { return r.Prefix() + "trial.report." + worker }

// Notes starts the subjects of the histories of the messages that wait in the source
// consumer, or with due in the retry stream's own.
func (r Retries) Notes(due bool) string {
	if due {
		return r.Prefix() + "trial.history.due."
	}
	return r.Prefix() + "trial.history.source."
}

// Note returns the subject of the history of one delivery's message.
func (r Retries) Note(due bool, delivered Origin) string { return r.Notes(due) + delivered.key() }
