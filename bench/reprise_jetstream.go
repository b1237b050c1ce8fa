package main

import (
	"context"
	"errors"
)

var errNoDataPath = errors.New("package jetstream cannot publish or consume yet: select other workloads or clients")

func (c *repriseClient) publishAsync(context.Context, []byte, int) error { return errNoDataPath }

func (c *repriseClient) consume(context.Context, handling, int, *tally) error { return errNoDataPath }

func (c *repriseClient) fetchOne(context.Context, *tally) error { return errNoDataPath }

func (c *repriseClient) each(context.Context, func(delivery)) error { return errNoDataPath }
