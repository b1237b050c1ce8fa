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

// errStoreRefused is the server's error for a message that a full stream has refused.
var errStoreRefused = &jetstream.APIError{ErrCode: 10077}

// beginChange returns the handle through which to make a change, and a function to call when the
// change is done. A drain of the connection waits for that call.
func (s *Store) beginChange(ctx context.Context) (_ *Store, end func(), _ error) {
	end = bucket.HoldDrain(s.js)
	s = s.writable(ctx)
	if err := s.checkRoute(ctx); err != nil {
		end()
		return nil, nil, err
	}
	return s, end, nil
}

// writable returns the store that receives this store's writes. That is the store itself, except
// for a mirror with the same name as its origin. Its writes reach the origin, so what they replace
// must also be read from the origin.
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

// Delete deletes an object or a link, and purges its chunks. Deleting it again succeeds. Delete
// fails with [ErrObjectNotFound] only if the store has no record of the name at all.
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
		err = s.writeTombstone(ctx, name, r)
	}
	if err == nil {
		err = s.discard(ctx, r)
	}
	if err != nil {
		return fmt.Errorf("object: delete %q in %s: %w", name, s.name, err)
	}
	return nil
}

// writeTombstone writes the info that marks an object as deleted.
func (s *Store) writeTombstone(ctx context.Context, name string, r *record) error {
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

// rewrite applies edit to an object's info, stores the result, and returns the new record. If it
// returns both a record and an error, the info is stored but earlier versions could not be removed.
func (s *Store) rewrite(ctx context.Context, name string, edit func(*Info)) (*record, error) {
	for {
		r, err := s.findLive(ctx, name)
		if err != nil {
			return nil, err
		}
		// The write is conditional, or it could bring back an object whose chunks a concurrent put
		// has just purged.
		edit(&r.Info)
		if err := s.write(ctx, &r.Info, &r.last); err == nil {
			return &record{Info: r.Info, held: true, last: r.Revision}, s.discardSuperseded(ctx, r, r.ID)
		} else if !isConflict(err) {
			return nil, fmt.Errorf("object: update %q in %s: %w", name, s.name, err)
		}
	}
}

// Rename gives an object or a link a new name. It fails with [ErrObjectNotFound], or with
// [ErrObjectExists] if the new name is taken. Watchers see the new name, and then a delete of the
// old one.
//
// A rename takes two writes. If the second fails, both names refer to the same chunks, and deleting
// or replacing either name purges them. In that case, call Rename again before any other change.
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
	// First move any info from a foreign subject to the standard one. Left behind, it would still
	// refer to the chunks of the renamed object.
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
	// Clients purge the chunks that a tombstone refers to, so this one gets a new id without
	// chunks.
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

// settleRename handles a conflict in the write of the old name's tombstone. If the conflicting
// write was an earlier try of that same tombstone, the rename is done. Otherwise another client has
// changed the object and may have purged its chunks, so the new name is deleted again.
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

// claim writes info under its name, if the name is free or mayReplace accepts the record that holds
// it.
func (s *Store) claim(ctx context.Context, info *Info, mayReplace func(*record) bool) error {
	for {
		r, err := s.find(ctx, info.Name)
		if err != nil {
			return err
		}
		if r.live() && !mayReplace(r) {
			return s.errAbout(ErrObjectExists, info.Name)
		}
		if err := s.write(ctx, info, &r.last); err == nil {
			return s.discardSuperseded(ctx, r, info.ID)
		} else if !isConflict(err) {
			return fmt.Errorf("object: write %q in %s: %w", info.Name, s.name, err)
		}
	}
}
