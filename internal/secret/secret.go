// Package secret masks credentials in all that the process prints. It is
// process-wide because a library's error can surface anywhere.
package secret

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	mask = "***"
	// maxRotating is how many short-lived tokens are remembered.
	maxRotating = 16
)

var (
	mu              sync.RWMutex
	fixed, rotating []string
)

// Add registers a secret of the set-up, also in the escaped forms that errors print.
func Add(value string) {
	if strings.TrimSpace(value) == "" {
		return
	}
	mu.Lock()
	defer mu.Unlock()
	quoted := strconv.Quote(value)
	for _, form := range []string{value, url.QueryEscape(value), url.User(value).String(), quoted[1 : len(quoted)-1]} {
		if !slices.Contains(fixed, form) {
			fixed = append(fixed, form)
		}
	}
	slices.SortFunc(fixed, func(a, b string) int { return cmp.Compare(len(b), len(a)) }) // one may hold another
}

// AddToken registers a secret that will be replaced by a later one.
func AddToken(token string) {
	mu.Lock()
	defer mu.Unlock()
	if token != "" && !slices.Contains(rotating, token) {
		rotating = append(rotating[max(0, len(rotating)-maxRotating+1):], token)
	}
}

// Mask hides the registered secrets.
func Mask(text string) string {
	mu.RLock()
	defer mu.RUnlock()
	for _, value := range slices.Concat(rotating, fixed) {
		text = strings.ReplaceAll(text, value, mask)
	}
	return text
}
