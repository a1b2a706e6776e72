package topology

import "slices"

// Code is the stable name of a check. docs/findings.md explains each.
type Code string

// Errors.
const (
	Syntax        Code = "syntax"
	Invalid       Code = "invalid"
	Duplicate     Code = "duplicate"
	Undeclared    Code = "undeclared"
	TooLarge      Code = "too-large"
	ExpectFailed  Code = "expect-failed"
	Unsupported   Code = "unsupported"
	NotPermitted  Code = "permission"
	Lockout       Code = "lockout"
	WrongCluster  Code = "wrong-cluster"
	Protected     Code = "protected"
	QueueLimit    Code = "queue-limit"
	CannotReplace Code = "cannot-replace"
	Unchecked     Code = "unchecked"
)

// Blockers.
const (
	Replace         Code = "replace"
	InUse           Code = "in-use"
	DefaultExchange Code = "default-exchange"
	DataLoss        Code = "data-loss"
	MassDelete      Code = "mass-delete"
	MissingExternal Code = "missing-external"
)

// Warnings.
const (
	Misspelt            Code = "misspelt"
	MissingExchange     Code = "missing-exchange"
	DeadLetterNowhere   Code = "dead-letter-nowhere"
	DeadLetterCycle     Code = "dead-letter-cycle"
	AlternateSuppressed Code = "alternate-suppressed"
	WildcardOnDirect    Code = "wildcard-on-direct"
	KeyIgnored          Code = "key-ignored"
	DeliveryLimitDrops  Code = "delivery-limit-drops"
	Deprecated          Code = "deprecated"
	PolicyTie           Code = "policy-tie"
	PolicySkipped       Code = "policy-skipped"
	PolicyOverridden    Code = "policy-overridden"
	AccessWidened       Code = "access-widened"
	OpenConnections     Code = "open-connections"
	AutoDelete          Code = "auto-delete"
	ReadOnly            Code = "read-only"
	NotPruned           Code = "not-pruned"
	NoTarget            Code = "no-target"
	StaleAllow          Code = "stale-allow"
	Skipped             Code = "skipped"
)

// Codes lists every code by its severity.
var Codes = map[Severity][]Code{
	Error: {
		Syntax, Invalid, Duplicate, Undeclared, TooLarge, ExpectFailed, Unsupported, NotPermitted, Lockout,
		WrongCluster, Protected, QueueLimit, CannotReplace, Unchecked,
	},
	Blocker: {Replace, InUse, DefaultExchange, DataLoss, MassDelete, MissingExternal},
	Warning: {
		Misspelt, MissingExchange, DeadLetterNowhere, DeadLetterCycle, AlternateSuppressed, WildcardOnDirect,
		KeyIgnored, DeliveryLimitDrops, Deprecated, PolicyTie, PolicySkipped, PolicyOverridden,
		AccessWidened, OpenConnections, AutoDelete, ReadOnly, NotPruned, NoTarget, StaleAllow, Skipped,
	},
}

// Severity returns the code's severity, or "" if there is no such code.
func (c Code) Severity() Severity {
	for severity, codes := range Codes {
		if slices.Contains(codes, c) {
			return severity
		}
	}
	return ""
}

// AllowableCodes lists the blockers, then the warnings.
func AllowableCodes() []string {
	var names []string
	for _, c := range slices.Concat(Codes[Blocker], Codes[Warning]) {
		names = append(names, string(c))
	}
	return names
}
