package config

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/protobridge/protobridge/internal/secret"
)

// malformedURL replaces the parser's error, which may quote part of a password.
const malformedURL = "is no URL, and is not shown as it may hold a password: in one, percent-encode / ? # %% @ & , and spaces"

// parseURL registers the URL's secrets. It returns nil for a URL that it has rejected.
func parseURL(l *loader, name, text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || hasSplitUserinfo(u) || hasSplitParameter(u.RawQuery) {
		l.fail(name, malformedURL)
		return nil
	}
	secret.AddURL(text)
	return u
}

// hasSplitUserinfo reports whether an unescaped / ? or # may have ended a
// password early. Errors would then print its parts as the host, port or path.
func hasSplitUserinfo(u *url.URL) bool {
	if u.Scheme == "file" || u.User == nil && !strings.Contains(u.Host, ":") {
		return false
	}
	if strings.Contains(u.EscapedPath()+u.Fragment, "@") {
		return true
	}
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		if u.Path == "" && strings.Contains(value, "@") && name != "user" && !secret.IsParameter(name) {
			return true
		}
	}
	return false
}

// splitNestedUserinfo matches a nested URL with an unescaped & in its password.
var splitNestedUserinfo = regexp.MustCompile(`://[^/?&:@]*:[^&@]*&.*@`)

// hasSplitParameter reports whether an unescaped & or ? may have ended a
// secret early. Errors would then print its remainder as a parameter's name.
func hasSplitParameter(query string) bool {
	followsSecret := false
	for parameter := range strings.SplitSeq(query, "&") {
		name, _, hasValue := strings.Cut(parameter, "=")
		if strings.Contains(name, "@") || followsSecret && name != "" && !hasValue {
			return true
		}
		followsSecret = followsSecret || secret.IsParameter(name)
	}
	return splitNestedUserinfo.MatchString(query)
}

// hasSplitListItem reports whether an unescaped comma may have split one URL's password into two items.
func hasSplitListItem(urls List) bool {
	isUserinfoOpen := false
	for _, text := range urls {
		hasAt := strings.Contains(text, "@")
		if isUserinfoOpen && hasAt && !strings.Contains(text, "://") {
			return true
		}
		isUserinfoOpen = !hasAt
	}
	return false
}
