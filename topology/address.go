package topology

import (
	"fmt"
	"slices"
	"strings"
)

// Address selects objects: [KIND:]PATTERN, where * is any run of characters.
type Address struct {
	// Kind is empty for queues and exchanges.
	Kind    Kind
	Pattern string
}

// ParseAddress reads an address. Names may hold colons, so a prefix that is not
// a kind is part of the pattern, unless it looks like a misspelt kind.
func ParseAddress(text string) (Address, error) {
	prefix, pattern, found := strings.Cut(text, ":")
	switch {
	case text == "":
		return Address{}, fmt.Errorf("an address cannot be empty; write * for every queue and exchange")
	case !found:
	case Kind(prefix).Info() != nil:
		return Address{Kind(prefix), pattern}, nil
	default:
		if near := Nearest(prefix, KindNames()); near != "" {
			return Address{}, fmt.Errorf("%q is not a kind: did you mean %q? If it is part of a name, write %q",
				prefix, near+":"+pattern, "queue:"+text)
		}
	}
	return Address{Pattern: text}, nil
}

// AddressOf returns the narrowest address of an object.
func AddressOf(id ID) Address { return Address{id.Kind, id.Name} }

func (a Address) String() string {
	if a.Kind == "" {
		return a.Pattern
	}
	return string(a.Kind) + ":" + a.Pattern
}

// List writes the address as the value of prune or ignore, or within allow.
func (a Address) List() string { return "[" + Quote(a.String()) + "]" }

// Matches reports whether the address selects the object.
func (a Address) Matches(id ID) bool {
	kindMatches := a.Kind == id.Kind || a.Kind == "" && (id.Kind == KindQueue || id.Kind == KindExchange)
	return kindMatches && matchStars(a.Pattern, id.Name)
}

func matchStars(pattern, name string) bool {
	head, pattern, more := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, head)
	if !ok || !more {
		return ok && name == ""
	}
	for {
		var part string
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(name, part)
		}
		if _, name, ok = strings.Cut(name, part); !ok {
			return false
		}
	}
}

// Addresses is a list of alternatives.
type Addresses []Address

// Match reports whether any address selects the object.
func (as Addresses) Match(id ID) bool {
	return slices.ContainsFunc(as, func(a Address) bool { return a.Matches(id) })
}

// Allowance is consent to one finding code at one address.
type Allowance struct {
	Code Code
	// Address is nil for every object.
	Address *Address
	// Place is where the files give it. It is nil for the command line.
	Place *Place
}

// ParseAllowance reads CODE or CODE=ADDRESS.
func ParseAllowance(text string) (Allowance, error) {
	name, where, narrowed := strings.Cut(text, "=")
	allowance := Allowance{Code: Code(name)}
	switch allowance.Code.Severity() {
	case "":
		return allowance, fmt.Errorf("%q is not a finding code.%s", name, DidYouMean(name, AllowableCodes()))
	case Error:
		return allowance, fmt.Errorf("%q is an error, and errors cannot be allowed", name)
	case Blocker, Warning:
	}
	if !narrowed {
		return allowance, nil
	}
	address, err := ParseAddress(where)
	allowance.Address = &address
	return allowance, err
}

// Covers reports whether the allowance gives consent to a finding.
func (a Allowance) Covers(f *Finding) bool {
	switch {
	case a.Code != f.Code || f.Severity == Error:
		return false
	case a.Address == nil, a.Address.Matches(f.ID):
		return true
	case f.WithVhost && a.Address.Matches(VhostID(f.ID.Vhost)):
		return true
	}
	// A finding on a binding or a vhost may be addressed by name alone, but
	// consent to lose one queue's messages must not reach another object.
	return a.Code != DataLoss && a.Address.Kind == "" && matchStars(a.Address.Pattern, f.ID.Name)
}
