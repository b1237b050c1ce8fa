package sched

import "github.com/reprise-go/reprise/internal/clock"

// ChoreKind says what a chore is, and how the driver answers it.
type ChoreKind uint8

const (
	// Write sets the job aside. The answer is Shelved, NotShelved, or Settled if its lease has lapsed.
	Write ChoreKind = iota + 1
	// Read reads a Ref back, whose place the job holds. The answer is ReadBack, Shelved or Missing.
	Read
	// Share applies a Sync to the shared limits. The answer is Synced or NotSynced.
	Share
	// Park parks an early delivery. The answer is Finished, Settled or NotParked.
	Park
)

// Chore is a request to the retry stream that the driver must make.
type Chore[M comparable] struct {
	Kind ChoreKind
	Job  Job[M]
	Ref  Ref
	Sync *Sync
}

// NextChore returns a chore, if one may begin. With its answer the driver calls ChoreEnded.
func (s *Scheduler[M]) NextChore(now clock.Instant) (c Chore[M], found bool) {
	s.giveTurns(now)
	switch sh := &s.shelves; {
	case s.phase == aborted:
	case s.unsynced.Len() > 0 && s.syncing < maxSyncing:
		s.syncing++
		return Chore[M]{Kind: Share, Sync: s.nextSync(now)}, true
	case sh.toWrite.Len() > 0 && sh.writing < maxWriting:
		sh.writing++
		return Chore[M]{Kind: Write, Job: s.job(sh.toWrite.Pop())}, true
	case s.parks.toPark.Len() > 0 && s.parks.underWay < maxWriting:
		s.parks.underWay++
		return Chore[M]{Kind: Park, Job: s.job(s.parks.toPark.Pop())}, true
	case sh.unread.Len() > 0:
		if id, found := s.nextRead(now); found {
			sh.reading++
			return Chore[M]{Kind: Read, Job: s.job(id), Ref: s.entries[id].ref}, true
		}
	}
	return c, false
}

// HasChores reports whether NextChore is worth a call.
func (s *Scheduler[M]) HasChores() bool {
	return s.unsynced.Len()+s.awaitingTurn.Len()+s.shelves.toWrite.Len()+s.shelves.unread.Len()+s.parks.toPark.Len() > 0
}

// ChoreEnded makes room for another chore of the kind.
func (s *Scheduler[M]) ChoreEnded(kind ChoreKind) {
	switch kind {
	case Write:
		s.shelves.writing--
	case Read:
		s.shelves.reading--
	case Share:
		s.syncing--
	case Park:
		s.parks.underWay--
	}
}
