package cause

import (
	"slices"
	"strconv"
	"strings"
)

// label classifies a word by what it says about the number after it.
type label int

const (
	noLabel label = iota
	// code announces a code of any kind: "SQLSTATE 23505", "exit status 2".
	code
	// protocol announces a status of three digits: "HTTP 404".
	protocol
	// failure announces a status, or a code at the start of a message: "Error 1062: duplicate
	// entry".
	failure
	// outcome and expectation announce a status or a quantity: "got 404", "want 200".
	outcome
	expectation
)

var (
	codeLabels = newVocabulary(`
		status statuscode httpstatus httpcode httpstatuscode responsecode responsestatus exitcode exitstatus
		errno sqlstate sqlcode errcode errorcode errornumber resultcode returncode replycode grpcstatus grpccode signal`)
	// dataCodes are the words that make a following "code" mean a customer's data, as in "zip
	// code".
	dataCodes    = newVocabulary("zip postal post area country promo coupon discount voucher invite verification product item pin sms")
	protocols    = newVocabulary("http https smtp ftp")
	failures     = newVocabulary("error err httperror exception")
	outcomes     = newVocabulary("got returned returns return received responded replied answered response upstream unexpected failed rejected")
	expectations = newVocabulary("want wanted expected expecting")
	answers      = newVocabulary("status response")
	methods      = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
	// fillers may stand between a label and its number. connectives may follow a status.
	fillers     = newVocabulary("with a an is was of back")
	connectives = newVocabulary("from for on in at to when while after with and but instead got want error response status")
)

// label returns the label that the next term has.
func (s *scanner) label() label {
	gap, word, earlier := s.gap(), s.last, s.beforeLast
	if gap == "/" && protocols.has(word) {
		return protocol
	} else if span(gap, joinsLabel) < len(gap) {
		return noLabel
	}
	if fillers.has(word) || word != "" && isDigit(word[0]) && protocols.has(earlier) { // The version in "HTTP/1.1 503".
		word, earlier = earlier, ""
	}
	switch {
	case codeLabels.has(word), strings.EqualFold(word, "code") && !dataCodes.has(earlier):
		return code
	case protocols.has(word):
		return protocol
	case failures.has(word):
		return failure
	case outcomes.has(word):
		return outcome
	case expectations.has(word):
		return expectation
	}
	return noLabel
}

// joinsLabel reports whether a byte may stand between a label and its value.
func joinsLabel(c byte) bool { return c == ' ' || strings.IndexByte(`:="'\([#`, c) >= 0 }

// isCode reports whether a term with a digit is a status or an error code, going by the words around it.
func (s *scanner) isCode(term, after string) bool {
	const longestCode = 6
	digits := strings.TrimPrefix(term, "-")
	isNumber := span(digits, isDigit) == len(digits)
	status := 0
	if len(term) == 3 && isNumber {
		status, _ = strconv.Atoi(term)
	}
	switch s.label() {
	case code:
		// The numbers in "status: 3 of 5" and "status: 15s" are quantities, not codes.
		isShort := len(digits) <= longestCode && (isNumber || !has(term, isLower) && !strings.ContainsAny(term, ".-"))
		return isShort && !strings.HasPrefix(after, " of ") && !units.has(nextWord(after))
	case protocol:
		return 100 <= status && status < 600 || s.gap() == "/" && len(term) <= len("1.1")
	case failure:
		headsMessage := isNumber && len(digits) <= longestCode && s.gap() == " " && (strings.HasPrefix(after, ":") || strings.HasPrefix(after, " ("))
		if headsMessage || status >= 400 && standsAlone(status, after) {
			return true
		}
	case outcome:
		if !s.comparing && standsAlone(status, after) {
			return true
		}
	case expectation:
		return status/100 == 2 && standsAlone(status, after)
	case noLabel:
	}
	isSQLState := s.gap() == " (" && len(term) == 5 && strings.HasPrefix(after, ")") && failures.has(s.beforeLast) && hasDigit(s.last)
	isMailStatus := isMailReply(term, strings.TrimPrefix(after, " ")) || s.gap() == " " && isMailReply(s.last, term)
	return isSQLState || isMailStatus || s.isNamedStatus(status, after) || s.endsRequest(status, after)
}

// endsRequest reports whether an error status stands alone after the description of a request, as
// in "POST /charge: 503".
func (s *scanner) endsRequest(status int, after string) bool {
	const lookBack = 200
	if status < 400 || reasons[status] == "" || !strings.HasSuffix(s.gap(), ": ") || after != "" && !strings.ContainsAny(after[:1], ":;)") {
		return false
	}
	before := s.text[max(s.lastEnd-lookBack, 0):s.lastEnd]
	clause := before[strings.LastIndex(before, ": ")+1:]
	words := strings.FieldsFunc(clause, func(r rune) bool { return r == ' ' || r == '"' || r == ':' })
	return slices.ContainsFunc(words, func(word string) bool {
		return answers.has(word) || protocols.has(word) || slices.Contains(methods, word)
	})
}

// isStatusLine reports whether text is an HTTP status with its reason, such as "404 Not Found".
func isStatusLine(text string) bool {
	digits, phrase, _ := strings.Cut(text, " ")
	if len(digits) != 3 || !isDigit(digits[0]) {
		return false
	}
	status, _ := strconv.Atoi(digits)
	return reasons[status] != "" && hasPrefixFold(phrase, reasons[status])
}

// isMailReply reports whether reply is an SMTP reply code and rest starts with its enhanced status,
// as in "550 5.1.1".
func isMailReply(reply, rest string) bool {
	return len(reply) == 3 && span(reply, isDigit) == 3 && (reply[0] == '4' || reply[0] == '5') &&
		len(rest) >= len("5.1.1") && rest[0] == reply[0] && rest[1] == '.' && isDigit(rest[2]) && rest[3] == '.' && isDigit(rest[4])
}

// standsAlone reports whether a number is a known status and not a count, as it is in "returned 500
// rows".
func standsAlone(status int, after string) bool {
	next := nextWord(after)
	return reasons[status] != "" && (next == "" || connectives.has(next))
}

// isNamedStatus reports whether the text after a status names it, as in "503 Service Unavailable".
func (s *scanner) isNamedStatus(status int, after string) bool {
	// A number that follows a noun may be that noun's id.
	followsNoun := s.last != "" && (s.gap() == " " || s.gap() == " #" || s.gap() == "=" || s.gap() == "/") && s.label() == noLabel && !fillers.has(s.last)
	if reasons[status] == "" {
		return false
	}
	phrase := strings.TrimLeft(after, " :-(,")
	for _, reason := range [...]string{reasons[status], otherReasons[status]} {
		if reason != "" && hasPrefixFold(phrase, reason) && letterLength(phrase[len(reason):]) == 0 {
			// "order 404 not found" reads as a sentence about order 404, but "order 429 too many
			// requests" does not.
			isSentence := isLower(phrase[0]) && status < 429 && status != 400
			return !followsNoun || nextWord(after) != "" && !isSentence
		}
	}
	next := nextWord(after)
	return status >= 400 && !followsNoun && (failures.has(next) || next == "response" || next == "status")
}

// nextWord returns the word that follows after one space, if any does.
func nextWord(after string) string {
	if after == "" || after[0] != ' ' {
		return ""
	}
	return after[1 : 1+span(after[1:], isLetter)]
}

// isPrefixedCode reports whether a piece is a code that includes its label: "ORA-00942",
// "http_503".
func isPrefixedCode(piece string) bool {
	n := span(piece, isLetter)
	prefix, digits := piece[:n], strings.TrimLeft(piece[n:], "-_")
	if span(digits, isDigit) < len(digits) {
		return false
	}
	return len(digits) == 5 && (prefix == "ORA" || prefix == "PLS" || prefix == "TNS") ||
		len(digits) == 3 && (protocols.has(prefix) || codeLabels.has(prefix))
}

// reasons has the HTTP statuses that errors commonly name, each with the start of its reason phrase.
var reasons = map[int]string{
	200: "OK", 201: "Created", 202: "Accepted", 204: "No Content", 206: "Partial Content", 207: "Multi-Status",
	301: "Moved Permanently", 302: "Found", 303: "See Other", 304: "Not Modified", 307: "Temporary Redirect", 308: "Permanent Redirect",
	400: "Bad Request", 401: "Unauthorized", 402: "Payment Required", 403: "Forbidden", 404: "Not Found", 405: "Method Not Allowed",
	406: "Not Acceptable", 407: "Proxy Authentication", 408: "Request Timeout", 409: "Conflict", 410: "Gone", 411: "Length Required",
	412: "Precondition Failed", 413: "Request Entity", 414: "Request URI", 415: "Unsupported Media", 416: "Requested Range",
	417: "Expectation Failed", 418: "I'm a teapot", 421: "Misdirected Request", 422: "Unprocessable", 423: "Locked",
	424: "Failed Dependency", 425: "Too Early", 426: "Upgrade Required", 428: "Precondition Required", 429: "Too Many Requests",
	431: "Request Header", 451: "Unavailable For Legal", 499: "Client Closed",
	500: "Internal Server Error", 501: "Not Implemented", 502: "Bad Gateway", 503: "Service Unavailable", 504: "Gateway Timeout",
	505: "HTTP Version", 507: "Insufficient Storage", 508: "Loop Detected", 511: "Network Authentication",
	520: "Unknown Error", 521: "Web Server Is Down", 522: "Connection Timed Out", 523: "Origin Is Unreachable", 524: "A Timeout Occurred",
	525: "SSL Handshake Failed", 529: "Overloaded",
}

// otherReasons has second phrases that are as common.
var otherReasons = map[int]string{
	404: "Page Not Found", 413: "Payload Too Large", 500: "Internal Error", 503: "Service Temporarily Unavailable", 504: "Gateway Time-out",
}
