package console

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The values of the form field "scope". It is required, so that a selection with nothing ticked
// cannot be mistaken for "all".
const scopeAll, scopeTicked = "all", "ticked"

// selection is what an action applies to: the messages with the given IDs, or if there are no IDs,
// all that match the filter. With IDs, the filter only says which list to return to.
type selection struct {
	search
	ids idList
}

// idList is IDs in ascending order, as a string so that it can be part of a cache's key.
type idList string

func idsOf(ids ...uint64) idList {
	var words []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		words = append(words, strconv.FormatUint(id, 10))
	}
	return idList(strings.Join(words, " "))
}

func (l idList) all() (ids []uint64) {
	for word := range strings.FieldsSeq(string(l)) {
		id, _ := strconv.ParseUint(word, 10, 64) // idsOf has written it.
		ids = append(ids, id)
	}
	return ids
}

func parseSelection(p place, query url.Values) (selection, error) {
	f, err := parseFilter(p, query)
	if err != nil {
		return selection{}, err
	}
	ticked := query["id"]
	switch scope := query.Get("scope"); {
	case scope == scopeAll && len(ticked) == 0:
		return selection{search: search{p, f}}, nil
	case scope != scopeTicked:
		return selection{}, badRequest("The request does not say which messages it means.")
	case len(ticked) == 0:
		return selection{}, badRequest("Nothing is selected. Go back, and tick at least one %s.", p.Noun())
	case len(ticked) > pageSize:
		return selection{}, badRequest("At most %d can be selected. For more, use a filter, and choose all that match.", pageSize)
	}
	var ids []uint64
	for _, word := range ticked {
		id, ok := parseID(word)
		if !ok {
			return selection{}, badRequest("%q is not an ID.", clip(word, 40))
		}
		ids = append(ids, id)
	}
	return selection{search{p, f}, idsOf(ids...)}, nil
}

func parseID(word string) (id uint64, ok bool) {
	id, err := strconv.ParseUint(word, 10, 63)
	return id, err == nil && id != 0
}

func (s selection) values() url.Values {
	values := s.filter.values()
	values.Set("scope", scopeAll)
	if s.ids != "" {
		values.Set("scope", scopeTicked)
		values["id"] = strings.Fields(string(s.ids))
	}
	return values
}
