// Package integration tests the built binary from the outside, as an operator
// runs it. docs/testing.md says which servers it uses.
package integration
