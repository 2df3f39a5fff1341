package config

import (
	"cmp"
	"net/url"
	"strings"
)

// check moves credentials out of the URLs, which are then safe to show.
func (r *Registry) check(l *loader) {
	secure := r.Username != "" || r.isSet() || r.TLS != TLS{}
	if hasSplitListItem(r.URL) {
		l.fail("REGISTRY_URL", malformedURL)
	}
	for i, text := range r.URL {
		u := baseURL(l, "REGISTRY_URL", text, secure)
		if u == nil {
			continue
		}
		if u.User != nil {
			password, _ := u.User.Password()
			r.Username, r.Password = cmp.Or(r.Username, u.User.Username()), cmp.Or(r.Password, password)
			if r.Username != u.User.Username() || password != "" && r.Password != password {
				l.fail("REGISTRY_URL", "holds other credentials than another URL or %sREGISTRY_USERNAME: use one pair", prefix)
			}
			u.User = nil
		}
		r.URL[i] = u.String()
	}
	if r.Password != "" {
		l.require("REGISTRY_USERNAME", r.Username, "a password")
	}
	if r.Username != "" && r.isSet() {
		l.fail("REGISTRY_USERNAME", "is set beside a bearer token or OAuth: use one")
	}
	r.Bearer.check(l, "REGISTRY")
	r.TLS.check(l, "REGISTRY")
}

func (n *Nakadi) check(l *loader, needs Needs) {
	if l.require("NAKADI_URL", n.URL, "Nakadi") {
		if u := baseURL(l, "NAKADI_URL", n.URL, n.isSet() || n.TLS != TLS{}); u != nil {
			if n.URL = u.String(); u.User != nil {
				l.refuse("NAKADI_URL", n.URL, "Nakadi takes a bearer token, not credentials in the URL")
			}
		}
	}
	if needs.Source && (n.Subscription == "") == (n.EventTypes == nil) {
		l.fail("NAKADI_SUBSCRIPTION", "set either this or %sNAKADI_EVENT_TYPES", prefix)
	}
	n.Bearer.check(l, "NAKADI")
	n.TLS.check(l, "NAKADI")
}

// baseURL reads an HTTP URL. One with no scheme gets https wherever
// credentials would otherwise travel in the clear.
func baseURL(l *loader, name, text string, secure bool) *url.URL {
	if !strings.Contains(text, "://") {
		if secure || strings.Contains(text, "@") || strings.Contains(text+"/", ":443/") {
			text = "https://" + text
		} else {
			text = "http://" + text
		}
	}
	u := parseURL(l, name, strings.TrimRight(text, "/"))
	if u != nil && (u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "") {
		l.refuse(name, text, "use an http:// or https:// URL with no query")
		return nil
	}
	return u
}

func (b *Bearer) isSet() bool { return b.Token != "" || b.TokenFile != "" || b.Oauth.TokenURL != "" }

func (b *Bearer) check(l *loader, server string) {
	if b.Token != "" && b.TokenFile != "" || b.Token+b.TokenFile != "" && b.Oauth.TokenURL != "" {
		l.fail(server+"_TOKEN", "set only one of this, %[1]s_TOKEN_FILE and %[1]s_OAUTH_TOKEN_URL", prefix+server)
	}
	b.Oauth.check(l, server)
}

func (o *OAuth) check(l *loader, server string) {
	if o.TokenURL+o.ClientID+o.ClientSecret == "" {
		return
	}
	name := server + "_OAUTH_"
	if l.require(name+"TOKEN_URL", o.TokenURL, "OAuth") {
		if u := parseURL(l, name+"TOKEN_URL", o.TokenURL); u != nil && u.Scheme != "https" && u.Scheme != "http" {
			l.refuse(name+"TOKEN_URL", o.TokenURL, "use an https:// URL")
		}
	}
	l.require(name+"CLIENT_ID", o.ClientID, "OAuth")
	l.require(name+"CLIENT_SECRET", o.ClientSecret, "OAuth")
}

func (t TLS) check(l *loader, server string) {
	if t.CertFile != "" || t.KeyFile != "" {
		l.require(server+"_TLS_CERT_FILE", t.CertFile, "mutual TLS")
		l.require(server+"_TLS_KEY_FILE", t.KeyFile, "mutual TLS")
	}
}

// require reports whether the setting has a value.
func (l *loader) require(name, value, because string) bool {
	if value == "" {
		l.fail(name, "is required with %s", because)
	}
	return value != ""
}
