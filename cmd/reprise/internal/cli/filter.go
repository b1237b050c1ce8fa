package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// filterFlags select letters and retries alike.
type filterFlags struct {
	subject, errorText, cause nameFlag
	ids                       idsFlag
	seq                       seqFlag
}

func (f *filterFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.subject, "subject", "only those whose subject matches `FILTER`, with * and >")
	flags.Var(&f.errorText, "error", "only those whose error contains `TEXT`")
	flags.Var(&f.cause, "cause", "only those with this `CAUSE`, as the summary gives it")
	flags.Var(&f.seq, "seq", "only those of the message with this sequence in STREAM")
	flags.Var(&f.ids, "id", "only the one with this ID, or a range such as 10-25")
}

// idsFlag is one ID, or a range that includes its ends.
type idsFlag struct{ first, last uint64 }

func (*idsFlag) Type() string { return "ID" }

func (f *idsFlag) String() string {
	if f.last == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", f.first, f.last)
}

func (f *idsFlag) Set(text string) (err error) {
	if f.last != 0 {
		return errRepeated
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	if f.first, err = parseID(first); err != nil {
		return err
	}
	if f.last, err = parseID(last); err == nil && f.last < f.first {
		return errors.New("the lower ID comes first")
	}
	return err
}

func parseID(text string) (uint64, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	if err != nil || id == 0 {
		return 0, usagef("%q is not an ID, which is a number from the first column of the list", text)
	}
	return id, nil
}

// seqFlag is a message's sequence in its stream. It cannot be 0, which would select all.
type seqFlag uint64

func (*seqFlag) Type() string     { return "NUMBER" }
func (f *seqFlag) String() string { return number(uint64(*f)) }

func (f *seqFlag) Set(text string) error {
	if *f != 0 {
		return errRepeated
	}
	seq, err := strconv.ParseUint(text, 10, 64)
	if err != nil || seq == 0 {
		return errors.New("want a message's sequence in its stream, which is a number from 1")
	}
	*f = seqFlag(seq)
	return nil
}
