package conn

import "iter"

// pageSize is how many consecutive request ids share a page.
const pageSize = 64

type pendingRequest struct {
	waiter  Waiter
	subject string
}

type page struct {
	number   uint64
	live     int
	requests [pageSize]pendingRequest
}

// pendingRequests maps request ids, which only rise, to the requests that await a reply. It stores them
// in pages of consecutive ids. Replies come roughly in order, so pages avoid the cache miss that a
// plain map would have for each. The zero value is empty.
type pendingRequests struct {
	pages                  map[uint64]*page
	newest, lastUsed, free *page
	count                  int
}

func (p *pendingRequests) add(id uint64, r pendingRequest) {
	if number := id / pageSize; p.newest == nil || p.newest.number != number {
		p.addPage(number)
	}
	p.newest.requests[id%pageSize] = r
	p.newest.live++
	p.count++
}

func (p *pendingRequests) addPage(number uint64) {
	if p.newest != nil && p.newest.live == 0 {
		p.retire(p.newest)
	}
	if p.newest, p.free = p.free, nil; p.newest == nil {
		p.newest = new(page)
	}
	if p.pages == nil {
		p.pages = make(map[uint64]*page)
	}
	p.newest.number, p.pages[number] = number, p.newest
}

func (p *pendingRequests) retire(empty *page) {
	delete(p.pages, empty.number)
	p.free, p.lastUsed = empty, nil
}

func (p *pendingRequests) take(id uint64) (r pendingRequest, found bool) {
	pg := p.lastUsed
	if number := id / pageSize; pg == nil || pg.number != number {
		if pg = p.pages[number]; pg == nil {
			return r, false
		}
		p.lastUsed = pg
	}
	slot := &pg.requests[id%pageSize]
	if r, *slot = *slot, r; r.waiter == nil {
		return r, false
	}
	p.count--
	if pg.live--; pg.live == 0 && pg != p.newest {
		p.retire(pg)
	}
	return r, true
}

// all yields every request. The loop's body may call take for the request that it is given.
func (p *pendingRequests) all() iter.Seq2[uint64, pendingRequest] {
	return func(yield func(uint64, pendingRequest) bool) {
		for number, pg := range p.pages {
			for i := range uint64(pageSize) {
				if r := pg.requests[i]; r.waiter != nil && !yield(number*pageSize+i, r) {
					return
				}
			}
		}
	}
}

// unansweredRequests are requests that will get no reply.
type unansweredRequests []Waiter

func (o unansweredRequests) fail(err error) {
	for _, w := range o {
		w.Fail(err)
	}
}
