package sched

import "github.com/reprise-go/reprise/internal/clock"

// StoreOpKind says what a StoreOp does. Each kind names the methods with which the driver answers it.
type StoreOpKind uint8

const (
	// Write sets the job aside. The answer is Shelved or NotShelved. It is Finished or Unfinished if the
	// job turns out to need no write, as when its lease has lapsed.
	Write StoreOpKind = iota + 1
	// Read reads the message of a Ref back from its shelf. The job keeps its place in the lane
	// meanwhile. The answer is ReadBack, Shelved or Missing.
	Read
	// SyncLimits applies a Sync to the shared limits. The answer is Synced or NotSynced.
	SyncLimits
	// Park parks an early delivery. The answer is Finished, Unfinished or NotParked.
	Park
)

// StoreOp is an operation on the retry stream that the driver must carry out.
type StoreOp[M comparable] struct {
	Kind StoreOpKind
	Job  Job[M]
	Ref  Ref
	Sync *Sync
}

// NextStoreOp returns an operation, if one may begin. When it has ended, the driver calls StoreOpEnded
// and gives the answer that its kind asks for.
func (s *Scheduler[M]) NextStoreOp(now clock.Instant) (c StoreOp[M], found bool) {
	s.giveTurns(now)
	switch sh := &s.shelves; {
	case s.phase == aborted:
	case s.unsynced.Len() > 0 && s.syncing < maxSyncing:
		s.syncing++
		return StoreOp[M]{Kind: SyncLimits, Sync: s.nextSync(now)}, true
	case sh.toWrite.Len() > 0 && sh.writing < maxWriting:
		sh.writing++
		return StoreOp[M]{Kind: Write, Job: s.job(sh.toWrite.Pop())}, true
	case s.parks.toPark.Len() > 0 && s.parks.underWay < maxWriting:
		s.parks.underWay++
		return StoreOp[M]{Kind: Park, Job: s.job(s.parks.toPark.Pop())}, true
	case sh.unread.Len() > 0:
		if id, found := s.nextRead(now); found {
			sh.reading++
			return StoreOp[M]{Kind: Read, Job: s.job(id), Ref: s.entries[id].ref}, true
		}
	}
	return c, false
}

// HasStoreOps is a quick check of whether NextStoreOp may find anything.
func (s *Scheduler[M]) HasStoreOps() bool {
	return s.unsynced.Len()+s.awaitingTurn.Len()+s.shelves.toWrite.Len()+s.shelves.unread.Len()+s.parks.toPark.Len() > 0
}

// StoreOpEnded makes room for another operation of the kind.
func (s *Scheduler[M]) StoreOpEnded(kind StoreOpKind) {
	switch kind {
	case Write:
		s.shelves.writing--
	case Read:
		s.shelves.reading--
	case SyncLimits:
		s.syncing--
	case Park:
		s.parks.underWay--
	}
}
