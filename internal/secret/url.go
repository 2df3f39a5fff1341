package secret

import (
	"regexp"
	"strconv"
	"strings"
)

// secretName matches the name of a parameter whose value is a secret.
const secretName = `(?:(?:password|passwd|passphrase|secret|token|credential|signature)\w*|pwd|authorization|` +
	`\b(?:pass|sig|sas|code|key|auth)|(?:[_-]|api|access|account|private)key)`

var (
	secretParameterName = regexp.MustCompile(`(?i)` + secretName + `$`)
	secretParameter     = regexp.MustCompile(`(?i)` + secretName + `=([^&]*)`)
	// urlPassword takes all up to the last @ of the authority, as net/url does.
	urlPassword = regexp.MustCompile(`://[^/?#:]*:([^/?#]*)@`)
	escapedByte = regexp.MustCompile(`%[[:xdigit:]]{2}`)

	schemePrefix = regexp.MustCompile(`^[\w+:]*://`)
	// secretSuffix matches where a query or the value of a secret parameter starts.
	secretSuffix = regexp.MustCompile(`(?i)` + secretName + `\s*=|\?[\w.%-]+=`)
	// userinfoEnd matches up to the last @, percent-encoded or not: a password may hold any character.
	userinfoEnd = regexp.MustCompile(`(?s)^.*(?:@|%(?:25)*40)`)
)

// IsParameter reports whether the value of a URL's parameter with this name is a secret.
func IsParameter(name string) bool { return secretParameterName.MatchString(name) }

// AddURL registers the passwords and secret parameters of a URL and of the
// URLs nested in its query. The text does not have to parse.
func AddURL(text string) {
	for _, pattern := range []*regexp.Regexp{urlPassword, secretParameter} {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			Add(match[1])
			Add(unescape(match[1]))
			Add(unescape(strings.ReplaceAll(match[1], "+", " ")))
		}
	}
	_, query, _ := strings.Cut(text, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if _, value, _ := strings.Cut(parameter, "="); value != "" {
			AddURL(unescape(value))
		}
	}
}

// unescape is url.PathUnescape, but keeps a malformed escape instead of failing.
func unescape(text string) string {
	return escapedByte.ReplaceAllStringFunc(text, func(escape string) string {
		value, _ := strconv.ParseUint(escape[1:], 16, 8) // escapedByte matches two hex digits
		return string([]byte{byte(value)})
	})
}

// MaskValue is Mask for a rejected value, whose syntax is unknown. It also
// hides all that could be a URL's userinfo, a query or a secret parameter.
func MaskValue(text string) string {
	scheme := schemePrefix.FindString(text)
	text = text[len(scheme):]
	start, end := len(userinfoEnd.FindString(text)), len(text)
	var prefix, suffix string
	if match := secretSuffix.FindStringIndex(text); match != nil {
		end, suffix = match[1], mask
	}
	if start > end { // the @ may belong to either secret
		return scheme + mask
	}
	if start > 0 {
		prefix = mask + "@"
	}
	return Mask(scheme + prefix + text[start:end] + suffix)
}
