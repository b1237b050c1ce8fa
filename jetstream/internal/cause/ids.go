package cause

import "strings"

// technical has the words that contain a digit but are names, not values. idPrefixes has
// abbreviations that start ids, as in "cus_abc", and are not words themselves.
var (
	technical = newVocabulary(`
		x509 pkcs1 pkcs7 pkcs8 pkcs12 asn1 ed25519 p256 p384 aes128 aes256 hs256 rs256 es256 oauth2 2fa 3ds
		md5 sha1 sha256 sha384 sha512 crc32 crc32c base32 base64 utf8 utf8mb3 utf8mb4 utf16 latin1 iso8601 rfc3339
		int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 int2 int4 float4 float8 proto2 proto3
		http1 http2 http3 h2 h2c tls10 tls11 tls12 tls13 ipv4 ipv6 ip4 ip6 tcp4 tcp6 udp4 udp6 socks5 pop3
		s3 ec2 route53 k8s i18n sqlite3 db2 neo4j auth0 lz4 bzip2 mp3 mp4 h264 amd64 arm64 e11000 4xx 5xx`)
	idPrefixes = newVocabulary("acct cus evt ord usr")
)

// varies reports whether a piece of a term, which has no dot, is a number or an id.
func varies(piece string) bool {
	if len(piece) < shortestRandom && span(piece, isLower) == len(piece) {
		return false // Most words are like this.
	}
	if hasDigit(piece) && (technical.has(piece) || isPrefixedCode(piece)) {
		return false
	}
	if prefix, id, found := strings.Cut(piece, "_"); found && id != "" && span(prefix, isLower) == len(prefix) {
		if idPrefixes.has(prefix) || prefix != "" && has(id, isUpper) && len(id) >= 5 && wordiness(id) < len(id)-2 {
			return true
		}
	}
	for rest := piece; rest != ""; {
		n := span(rest, func(c byte) bool { return c != '-' && c != '_' })
		if word := rest[:n]; hasDigit(word) && !isTechnical(word) || isRandom(word) {
			return true
		}
		rest = rest[min(n+1, len(rest)):]
	}
	// An id in base64url may be cut into short words by its own - and _.
	return len(piece) >= 2*shortestRandom && wordiness(piece) < 0
}

// isTechnical reports whether a word with a digit is a name, such as "s3", "v2" or "ParseInt64".
func isTechnical(word string) bool {
	if technical.has(word) || isVersion(word) {
		return true
	}
	digits := span(word, func(c byte) bool { return !isDigit(c) })
	start, end := digits, digits+span(word[digits:], isDigit)
	for start > 0 && (start == digits || !isUpper(word[start])) {
		start--
	}
	const leastWordiness = 4
	hump, others := word[start:end], word[:start]+word[end:]
	return (technical.has(hump) || isVersion(hump)) && !hasDigit(others) && wordiness(others) >= leastWordiness
}

// isVersion reports whether a word is a major version, such as "v2".
func isVersion(word string) bool {
	return len(word) == 2 && toLower(word[0]) == 'v' && isDigit(word[1])
}

// These are the shortest lengths at which a word of letters can count as random: shortestRandom if
// it is all in one case, and shortestMixed if it is in mixed case.
const shortestRandom, shortestMixed = 8, 6

// isRandom reports whether a word of letters looks like an id that happens to have no digit.
func isRandom(word string) bool {
	if len(word) < shortestMixed || span(word, isLetter) < len(word) {
		return false
	}
	if len(word) >= shortestRandom && span(word, isHex) == len(word) {
		return true
	}
	if mixed := has(word[1:], isUpper) && has(word, isLower); !mixed && len(word) < shortestRandom+4 {
		return false
	}
	return wordiness(word) < len(word)/2-6
}

// followers has, for each letter from a to z, those that commonly follow it in technical English.
var followers = [26]string{
	"bcdfgiklmnprstuvwxy", "abeijlorstuy", "aceghiklopqrstuy", "adeilnorsuy", "abcdefghilmnopqrstuvwxy", "aefilorstuy",
	"aceghilnorsu", "aeiortu", "abcdefgklmnoprstvxz", "eosu", "aeins", "abdefilostuvy", "abceilmopsu",
	"abcdefgiklmnopstuvwy", "abcdefgiklmnoprstuvw", "acdehiloprstuy", "lu", "acdefgiklmnoprstuvwy", "acehiklmnopqstuwy",
	"acdefhilmoprstuwy", "abcdefgilmnprst", "aeio", "aehinors", "aceipt", "eilmnpst", "aeio",
}

// wordiness scores how much a text reads like English words. Real words score nearly +1 for each
// letter, even in CamelCase, and random letters about -1.
func wordiness(text string) (score int) {
	mixed := has(text, isLower)
	for i := 1; i < len(text); i++ {
		switch a, b := text[i-1], text[i]; {
		case !isLetter(a) || !isLetter(b):
		case mixed && isUpper(b):
			score--
		case strings.IndexByte(followers[toLower(a)-'a'], toLower(b)) >= 0:
			score++
		default:
			score -= 3
		}
	}
	return score
}

// idValueLength measures a value that is announced as an id or a token, as in "HostID: x/y+z=". It is 0 elsewhere.
func (s *scanner) idValueLength() int {
	if gap := s.gap(); gap != "=" && gap != ": " {
		return 0
	}
	name := s.last
	if !idNames.has(name) && !strings.HasSuffix(name, "ID") && !strings.HasSuffix(name, "Id") && !hasSuffixFold(name, "_id") && !hasSuffixFold(name, "-id") {
		return 0
	}
	rest := s.rest(s.at)
	value := rest[:span(rest, func(c byte) bool { return isBase64(c) || c == '-' || c == '_' })]
	value = rest[:len(value)+span(rest[len(value):], isPadding)]
	if !hasDigit(value) && (value == "" || !has(value[1:], isUpper) || wordiness(value) >= len(value)/2) {
		return 0 // It is the start of a sentence.
	}
	return len(value)
}

var idNames = newVocabulary("id token etag signature checksum digest nonce")

func isBase64(c byte) bool  { return isAlphanumeric(c) || c == '+' || c == '/' }
func isPadding(c byte) bool { return c == '=' }

// base64Length measures the padded base64 that a text starts with, or is 0.
func base64Length(text string) int {
	const shortest = 16
	digits := span(text, isBase64)
	n := digits + span(text[digits:min(digits+2, len(text))], isPadding)
	if n == digits || n < shortest || n%4 != 0 || startsTerm(text[n:]) || wordiness(text[:digits]) >= digits/2 {
		return 0
	}
	return n
}
