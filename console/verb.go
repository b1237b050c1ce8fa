package console

import "slices"

// verb has the words for an action.
type verb struct {
	Action Action
	// Label is the text of the action's button. Doing describes the action while it runs, and Done
	// afterwards.
	Label, Doing, Done string
	// Effect is what a person should know before agreeing to it.
	Effect string
	// Removes is true if the action cannot be undone.
	Removes bool
}

var verbs = map[Action]verb{
	ActionRunNow: {
		ActionRunNow, "Run now", "Making due", "made due",
		"Each runs once, with the attempts that it has had. It still waits for a pause, and for its key's limits and order. Those that are due already are left alone.", false,
	},
	ActionCancel: {
		ActionCancel, "Cancel", "Cancelling", "cancelled",
		"They do not run again, and do not become dead letters. This cannot be undone.", true,
	},
	ActionReplay: {
		ActionReplay, "Replay", "Replaying", "replayed",
		"Each goes back to the consumer that failed, and to no other, with its attempts afresh. Its letter is removed once the copy is stored.", false,
	},
	ActionRepublish: {
		ActionRepublish, "Republish", "Republishing", "republished",
		"Each is published on its subject as a new message, so every consumer of that subject gets it again. Its letter is removed once the copy is stored.", false,
	},
	ActionDelete: {
		ActionDelete, "Delete", "Deleting", "deleted",
		"They are removed for good. This cannot be undone.", true,
	},
	ActionPauseKey:     {Action: ActionPauseKey, Label: "Pause", Doing: "Pausing", Done: "paused"},
	ActionResumeKey:    {Action: ActionResumeKey, Label: "Resume", Doing: "Resuming", Done: "resumed"},
	ActionCloseBreaker: {Action: ActionCloseBreaker, Label: "Close breaker", Doing: "Closing the breaker of", Done: "closed"},
}

var keyActions = []Action{ActionPauseKey, ActionResumeKey, ActionCloseBreaker}

// On returns the label together with its object, such as "Run 3 retries now".
func (v verb) On(what string) string {
	switch v.Action {
	case ActionRunNow:
		return "Run " + what + " now"
	case ActionCloseBreaker:
		return "Close the breaker of " + what
	default:
		return v.Label + " " + what
	}
}

// HasRate reports whether the action goes at a chosen rate.
func (v verb) HasRate() bool { return v.Action == ActionReplay || v.Action == ActionRepublish }

// buttons returns the action buttons that the visitor gets beside the page's messages. Republish
// has no button if the visitor may replay, because the confirmation page of a replay links to it.
func (v *visit) buttons() (buttons []verb) {
	for _, action := range messageActions(v.place) {
		if v.may(action, v.place.Stream) && (action != ActionRepublish || !v.may(ActionReplay, v.place.Stream)) {
			buttons = append(buttons, verbs[action])
		}
	}
	return buttons
}

// messageActions are all that apply to a place's messages.
func messageActions(p place) []Action {
	if p.HasLetters() {
		return []Action{ActionReplay, ActionRepublish, ActionDelete}
	}
	return []Action{ActionRunNow, ActionCancel}
}

// chosenAction returns the action that a request names. It fails unless the action is in among and
// the visitor may take it.
func (v *visit) chosenAction(among []Action) (Action, error) {
	action := Action(v.request.Form.Get("action"))
	if !slices.Contains(among, action) {
		return "", badRequest("The action %q is none of %q.", clip(string(action), 40), among)
	}
	return action, v.require(action, v.place.Stream)
}
