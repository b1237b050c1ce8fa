package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"

	"github.com/reprise-go/reprise/jetstream/retries"
)

// shownKeys is how many held keys a page lists. Paused keys are listed even beyond that.
const shownKeys = 100

// heldKeys lists the keys of a consumer whose messages have to wait.
type heldKeys struct {
	Keys []retries.HeldKey
	// More counts those that are left out.
	More int
}

func (c *console) readHeldKeys(ctx context.Context, p place) (heldKeys, error) {
	q, err := c.openRetries(ctx, p)
	if err != nil {
		return heldKeys{}, err
	}
	keys, unlisted, err := q.retries.HeldKeys(ctx)
	held := heldKeys{More: unlisted}
	for i, key := range keys {
		if i < shownKeys || key.Reason == retries.HeldByPause {
			held.Keys = append(held.Keys, key)
		} else {
			held.More++
		}
	}
	return held, err
}

// keyControls has the buttons that a visitor gets for keys.
type keyControls struct {
	// Post is the URL that the buttons' forms are sent to.
	Post                  string
	Pause, Resume, Closes bool
}

func (v *visit) keyControls() keyControls {
	stream := v.place.Stream
	return keyControls{v.links().Consumer(v.place) + "/keys", v.may(ActionPauseKey, stream), v.may(ActionResumeKey, stream), v.may(ActionCloseBreaker, stream)}
}

// PostFor returns the URL for the form of a listed key. The key is in the URL, because that
// preserves all its bytes.
func (k keyControls) PostFor(key string) string { return withQuery(k.Post, url.Values{"key": {key}}) }

// For returns the buttons of a listed key.
func (k keyControls) For(key retries.HeldKey) (buttons []verb) {
	paused := key.Reason == retries.HeldByPause
	if k.Closes && (key.Reason == retries.HeldByBreaker || key.Error != "") {
		buttons = append(buttons, verbs[ActionCloseBreaker])
	}
	if k.Resume && paused {
		buttons = append(buttons, verbs[ActionResumeKey])
	}
	if k.Pause && !paused {
		buttons = append(buttons, verbs[ActionPauseKey])
	}
	return buttons
}

func (v *visit) changeKey() error {
	action, err := v.chosenAction(keyActions)
	if err != nil {
		return err
	}
	listed, typed := formReader{values: v.request.URL.Query()}, formReader{values: v.request.PostForm}
	key := cmp.Or(listed.text("key"), typed.word("key"))
	if err := cmp.Or(listed.err, typed.err); err != nil {
		return err
	}
	if key == "" {
		return badRequest(`The key is missing. The name of the empty key is "~".`)
	}
	ch, err := v.begin(rand.Text(), &changeSpec{Action: action, selection: selection{search: search{place: v.place}}, Key: key})
	if err != nil {
		return err
	}
	return v.redirect(withQuery(v.links().Consumer(v.place), url.Values{"change": {ch.id}}))
}

var errNotPaused = errors.New("the key was not paused")

func (c *console) steerKey(ctx context.Context, o *changeSpec) error {
	q, err := c.openRetries(ctx, o.place)
	if err != nil {
		return err
	}
	switch o.Action {
	case ActionPauseKey:
		return q.retries.PauseKey(ctx, o.Key)
	case ActionCloseBreaker:
		return q.retries.CloseBreaker(ctx, o.Key)
	}
	wasPaused, err := q.retries.ResumeKey(ctx, o.Key)
	if err == nil && !wasPaused {
		return errNotPaused
	}
	return err
}
