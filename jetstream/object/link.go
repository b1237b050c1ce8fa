package object

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reprise-go/reprise"
)

// AddLink makes name a link to an existing object or store. An empty target.Store means this store.
// The link replaces any link of that name, but AddLink fails with [ErrObjectExists] if the name is
// that of an object. A link refers to its target by name, so it leads to whatever is put under that
// name later.
func (s *Store) AddLink(ctx context.Context, name string, target Link) (*Info, error) {
	if target == (Link{}) {
		return nil, fmt.Errorf("%w: the target has neither a Store nor a Name", ErrInvalidLink)
	}
	target.Store = cmp.Or(target.Store, s.name)
	writable, end, err := s.beginChange(ctx)
	if err != nil {
		return nil, err
	}
	defer end()
	home, err := s.openStore(ctx, target.Store)
	if err != nil {
		return nil, err
	}
	if home == s {
		home = writable
	}
	if target.Name != "" {
		info, err := home.Info(ctx, target.Name)
		if err != nil {
			return nil, err
		}
		if info.Link != nil {
			return nil, fmt.Errorf("%w is itself a link", home.errAbout(ErrInvalidLink, target.Name))
		}
	}
	link := &Info{Store: s.name, Name: name, ID: reprise.NewID(), Link: &target}
	if err := writable.claim(ctx, link, func(taken *record) bool { return taken.Link != nil }); err != nil {
		return nil, err
	}
	return link, nil
}

// resolve returns the object that a name leads to, and its store.
func (s *Store) resolve(ctx context.Context, name string) (*Store, *Info, error) {
	// A target can be deleted and its name reused for a link, so links can form chains and cycles.
	const maxLinks = 8
	home, at := s, name
	for range maxLinks + 1 {
		info, err := home.Info(ctx, at)
		if err != nil || info.Link == nil {
			return home, info, err
		}
		if info.Link.Name == "" {
			return nil, nil, fmt.Errorf("%w leads to the whole store %q", s.errAbout(ErrInvalidLink, name), info.Link.Store)
		}
		if home, err = home.openStore(ctx, info.Link.Store); err != nil {
			return nil, nil, err
		}
		at = info.Link.Name
	}
	return nil, nil, fmt.Errorf("%w leads through more than %d links", s.errAbout(ErrInvalidLink, name), maxLinks)
}

func (s *Store) openStore(ctx context.Context, store string) (*Store, error) {
	if store == s.name {
		return s, nil
	}
	return Open(ctx, s.js, store)
}
