package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprise-go/reprise/console"
	"github.com/reprise-go/reprise/internal/wait"
)

const (
	lettersPath  = "/streams/" + streamName + "/letters"
	consumerPath = "/streams/" + streamName + "/consumers/" + consumerName
)

// A consolePage is a page of the console. Those with watched set are kept open in the test with
// many tabs.
type consolePage struct {
	name, path string
	watched    bool
}

var consolePages = []consolePage{
	{"Overview", "/", true},
	{"Consumer", consumerPath, true},
	{"Retries", consumerPath + "/retries", true},
	{"Retries, with a filter that none matches", consumerPath + "/retries?error=none", false},
	{"Letters", lettersPath, true},
	{"Letters, the oldest page", lettersPath + "?below=51", false},
	{"Letters, with a filter that none matches", lettersPath + "?error=none", false},
	{"A letter", lettersPath + "/1", false},
	{"The count before a replay of all", lettersPath + "/confirm?action=replay&scope=all", false},
}

// runConsole opens each page of a console that has read nothing yet, and then keeps tabs open.
func runConsole(ctx context.Context, o *options) error {
	pages := slices.DeleteFunc(slices.Clone(consolePages), func(p consolePage) bool { return !o.filter.MatchString(p.name) })
	if len(pages) == 0 || !o.wants(repriseName) {
		return nil
	}
	var stage bulkStage
	defer stage.close()
	if err := stage.prepare(ctx, bulkSetup{size: o.scaled(200_000), parkedToo: o.scaled(100_000)}); err != nil {
		return err
	}
	t := table{
		title:   fmt.Sprintf("The console, with %d letters and %d retries", stage.setup.size, stage.setup.parkedToo),
		columns: []string{"Page", "Slowest answer, ms", "Complete after, s", "Peak heap, MiB"},
	}
	for _, p := range pages {
		var opened transfers
		var slowest time.Duration
		for range o.rounds {
			if err := stage.withConsole(func(h http.Handler) error {
				return opened.measure(func() error { return openPage(ctx, h, p.path, &slowest) })
			}); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
		t.row(p.name, atMost(slowest.Seconds()*1000, 1000), figure(median(opened.seconds)), figure(opened.peak()))
	}
	return measureTabs(ctx, o, &stage)
}

func (s *bulkStage) withConsole(use func(http.Handler) error) error {
	h, err := console.New(s.js, &console.Config{AllowChanges: true})
	if err != nil {
		return err
	}
	return errors.Join(use(h), h.(io.Closer).Close())
}

// askConsole gets a page, and reports whether a part of it is still to come.
func askConsole(ctx context.Context, h http.Handler, path string, slowest *time.Duration) (lacking bool, _ error) {
	w, began := httptest.NewRecorder(), time.Now()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
	*slowest = max(*slowest, time.Since(began))
	if w.Code != http.StatusOK {
		return false, fmt.Errorf("the status is %d:\n%s", w.Code, w.Body)
	}
	return strings.Contains(w.Body.String(), `http-equiv="refresh"`), ctx.Err()
}

// openPage requests a page until it is complete. It needs no pause, because the console waits a
// moment for missing data before it answers.
func openPage(ctx context.Context, h http.Handler, path string, slowest *time.Duration) error {
	for {
		if lacking, err := askConsole(ctx, h, path, slowest); err != nil || !lacking {
			return err
		}
	}
}

func measureTabs(ctx context.Context, o *options, stage *bulkStage) error {
	span := time.Duration(min(o.scaled(60), 60)) * time.Second
	t := table{
		title:   fmt.Sprintf("The four live pages, open for %v", span),
		columns: []string{"Tabs of each", "Requests to NATS", "MiB from NATS", "Slowest answer, ms", "Peak heap, MiB"},
	}
	for _, tabs := range []int{1, 50} {
		var watched transfers
		var slowest time.Duration
		before := stage.js.Conn().Stats()
		if err := stage.withConsole(func(h http.Handler) error {
			return watched.measure(func() (err error) {
				slowest, err = watchPages(ctx, h, tabs, span)
				return err
			})
		}); err != nil {
			return err
		}
		after := stage.js.Conn().Stats()
		t.row(fmt.Sprint(tabs), fmt.Sprint(after.OutMsgs-before.OutMsgs), figure(float64(after.InBytes-before.InBytes)/mebibyte),
			atMost(slowest.Seconds()*1000, 1000), figure(watched.peak()))
	}
	return nil
}

// watchPages has each tab ask as often as the console's script does, with the tabs out of step.
func watchPages(ctx context.Context, h http.Handler, tabs int, span time.Duration) (time.Duration, error) {
	const refresh = 3 * time.Second
	pages := slices.DeleteFunc(slices.Clone(consolePages), func(p consolePage) bool { return !p.watched })
	slowest, failures := make([]time.Duration, tabs*len(pages)), make([]error, tabs*len(pages))
	end := time.Now().Add(span)
	var open sync.WaitGroup
	for i := range slowest {
		open.Go(func() {
			pause := refresh * time.Duration(i) / time.Duration(len(slowest))
			for ; failures[i] == nil && wait.Sleep(ctx, pause) == nil && time.Now().Before(end); pause = refresh {
				_, failures[i] = askConsole(ctx, h, pages[i%len(pages)].path, &slowest[i])
			}
		})
	}
	open.Wait()
	return slices.Max(slowest), errors.Join(failures...)
}
