package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/jetstream/internal/bucket"
)

// errStoreRefused is the refusal of a message by a stream that is full.
var errStoreRefused = &jetstream.APIError{ErrCode: 10077}

// beginChange returns the handle through which to make a change, and what ends the change.
// A drain of the connection waits for that end.
func (s *Store) beginChange(ctx context.Context) (_ *Store, end func(), _ error) {
	end = bucket.HoldDrain(s.js)
	s = s.writable(ctx)
	if err := s.checkRoute(ctx); err != nil {
		end()
		return nil, nil, err
	}
	return s, end, nil
}

// writable returns the store that this one's writes reach. For a mirror that has its
// origin's name that is the origin, which must then also say what they replace.
func (s *Store) writable(ctx context.Context) *Store {
	if mirror := s.stream.CachedInfo().Config.Mirror; mirror == nil || mirror.Name != s.stream.Name() {
		return s
	}
	if s.originStore.Load() == nil {
		getter := s.origin.Of(ctx, s.getter)
		if getter == s.getter {
			return s
		}
		s.originStore.CompareAndSwap(nil, storeOn(getter, s.local))
	}
	return s.originStore.Load()
}

// Delete deletes an object or a link, and purges its chunks. It may be called again,
// and fails with [ErrObjectNotFound] only for a name that the store has no trace of.
func (s *Store) Delete(ctx context.Context, name string) error {
	s, end, err := s.beginChange(ctx)
	if err != nil {
		return err
	}
	defer end()
	unlock, err := s.writers.lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	r, err := s.find(ctx, name)
	switch {
	case err != nil:
		return err
	case !r.held && r.damage == nil:
		return s.errAbout(ErrObjectNotFound, name)
	case !r.Deleted || r.Revision != r.last:
		err = s.bury(ctx, name, r)
	}
	if err == nil {
		err = s.discard(ctx, r)
	}
	if err != nil {
		return fmt.Errorf("object: delete %q in %s: %w", name, s.name, err)
	}
	return nil
}

// bury writes the tombstone of a record.
func (s *Store) bury(ctx context.Context, name string, r *record) error {
	dead := s.tombstone(name, &r.Info)
	err := s.write(ctx, dead, nil)
	if errors.Is(err, errStoreRefused) || errors.Is(err, jetstream.ErrInsufficientResources) {
		// A full store has room for the tombstone only once the chunks are gone.
		if err := s.discard(ctx, r); err != nil {
			return err
		}
		return s.write(ctx, dead, nil)
	}
	return err
}

func (s *Store) tombstone(name string, of *Info) *Info {
	return &Info{Store: s.name, Name: name, Meta: of.Meta, ID: of.ID, ChunkSize: of.ChunkSize, Link: of.Link, Deleted: true}
}

// UpdateMeta replaces the description, headers and metadata of an object or a link,
// or fails with [ErrObjectNotFound].
func (s *Store) UpdateMeta(ctx context.Context, name string, meta Meta) (*Info, error) {
	if err := meta.check(); err != nil {
		return nil, err
	}
	s, end, err := s.beginChange(ctx)
	if err != nil {
		return nil, err
	}
	defer end()
	r, err := s.rewrite(ctx, name, func(info *Info) { info.Meta = meta })
	if r == nil {
		return nil, err
	}
	return &r.Info, err
}

// rewrite stores an object's info again, as edited, and returns what the name then holds.
// An error that comes with a record means that earlier versions could not be removed.
func (s *Store) rewrite(ctx context.Context, name string, edit func(*Info)) (*record, error) {
	for {
		r, err := s.findLive(ctx, name)
		if err != nil {
			return nil, err
		}
		// Without the condition it could bring back an object whose chunks a put has just purged.
		edit(&r.Info)
		if err := s.write(ctx, &r.Info, &r.last); err == nil {
			return &record{Info: r.Info, held: true, last: r.Revision}, s.discardSuperseded(ctx, r, r.ID)
		} else if !isConflict(err) {
			return nil, fmt.Errorf("object: update %q in %s: %w", name, s.name, err)
		}
	}
}

// Rename gives an object or a link a name that is free, or fails with [ErrObjectNotFound]
// or [ErrObjectExists]. Watchers see the new name, and then a delete of the old one.
//
// It takes two writes. If the second fails, both names share one content, and
// deleting or replacing either purges it: call Rename again first.
func (s *Store) Rename(ctx context.Context, name, newName string) (*Info, error) {
	s, end, err := s.beginChange(ctx)
	if err != nil {
		return nil, err
	}
	defer end()
	from, err := s.findLive(ctx, name)
	if err != nil {
		return nil, err
	}
	if newName == name {
		return &from.Info, nil
	}
	// An info that stayed behind under another spelling would name the chunks of the moved object.
	if slices.ContainsFunc(from.versions, version.isForeign) {
		if from, err = s.rewrite(ctx, name, func(*Info) {}); err != nil {
			return nil, err
		}
	}
	moved := from.Info
	moved.Name = newName
	if err := s.claim(ctx, &moved, func(taken *record) bool { return taken.ID == from.ID && from.ID != "" }); err != nil {
		return nil, err
	}
	// Clients purge the chunks that a tombstone names, so this one gets an id that has none.
	dead := s.tombstone(name, &from.Info)
	dead.ID = reprise.NewID()
	err = s.persist(ctx, func(ctx context.Context) error { return s.write(ctx, dead, &from.last) })
	if isConflict(err) {
		err = s.settleRename(ctx, &moved, dead, err)
	}
	if err != nil {
		return nil, fmt.Errorf("object: rename %q to %q in %s: %w", name, newName, s.name, err)
	}
	return &moved, nil
}

// settleRename takes the new name back, unless the write that got in the way of
// the tombstone was its own first try. Another's may have purged the chunks.
func (s *Store) settleRename(ctx context.Context, moved, dead *Info, conflict error) error {
	return s.persist(ctx, func(ctx context.Context) error {
		now, err := s.find(ctx, dead.Name)
		if err != nil || now.ID == dead.ID {
			return err
		}
		undo := *dead
		undo.Name = moved.Name
		return cmp.Or(s.write(ctx, &undo, &moved.Revision), fmt.Errorf("it was changed meanwhile: %w", conflict))
	})
}

// claim writes info under a name that is free, or that is held by what may give way.
func (s *Store) claim(ctx context.Context, info *Info, givesWay func(*record) bool) error {
	for {
		r, err := s.find(ctx, info.Name)
		if err != nil {
			return err
		}
		if r.live() && !givesWay(r) {
			return s.errAbout(ErrObjectExists, info.Name)
		}
		if err := s.write(ctx, info, &r.last); err == nil {
			return s.discardSuperseded(ctx, r, info.ID)
		} else if !isConflict(err) {
			return fmt.Errorf("object: write %q in %s: %w", info.Name, s.name, err)
		}
	}
}
