package topology

import (
	"maps"
	"slices"
	"strings"
)

var applyToType = map[string]string{"classic_queues": Classic, "quorum_queues": Quorum, "streams": Stream}

// disqualifying has the keys that make a queue type skip a policy whole.
var disqualifying = map[string][]string{
	Classic: {DeliveryLimit, "dead-letter-strategy", MaxAge, "stream-max-segment-size-bytes", "initial-cluster-size"},
	Quorum: slices.Concat(mirrorKeys[:5], []string{
		"queue-mode", "queue-master-locator", MaxAge, "stream-max-segment-size-bytes", "initial-cluster-size",
	}),
	Stream: slices.Concat(mirrorKeys[:5], []string{
		Expires, MessageTTL, DeadLetterExchange, DeadLetterRoutingKey, "dead-letter-strategy", MaxLength,
		"max-in-memory-length", "max-in-memory-bytes", Overflow, DeliveryLimit, "queue-mode", "queue-master-locator",
	}),
}

// SkippedBy returns a key that makes queues of a type skip the rule, or "".
func (r *Rule) SkippedBy(queueType string, v Version) string {
	keys := slices.Clip(disqualifying[queueType])
	if queueType != Quorum && !v.Before(Version{3, 13}) {
		keys = append(keys, "target-group-size", "max-in-memory-length", "max-in-memory-bytes")
	}
	if queueType == Classic && v.Before(Version{4}) {
		keys = append(keys, "queue-leader-locator")
	}
	for _, key := range keys {
		if r.Definition[key] != nil {
			return key
		}
	}
	return ""
}

// Selects reports whether the rule's pattern and apply_to cover a queue or an
// exchange, whether or not the rule wins there.
func (r *Rule) Selects(o Object) bool {
	var name string
	switch t := o.(type) {
	case *Queue:
		if r.ApplyTo != "all" && r.ApplyTo != "queues" && applyToType[r.ApplyTo] != t.Type {
			return false
		}
		name = t.Name
	case *Exchange:
		if r.ApplyTo != "all" && r.ApplyTo != "exchanges" || t.Name == "" {
			return false
		}
		name = t.Name
	}
	// A live pattern that only PCRE can read may match anything.
	pattern, err := CompilePattern(r.Pattern)
	return err != nil || pattern.Match(name)
}

// Policies finds the policies in effect on queues and exchanges.
type Policies struct {
	version Version
	groups  map[policyGroup]*policyIndex
}

type policyGroup struct {
	kind  Kind
	vhost string
}

// policyIndex files rules under the literal of their pattern, so that a name is
// tried only against those that can match it.
type policyIndex struct {
	byLiteral map[Literal][]*Rule
	shapes    []literalShape
}

type literalShape struct {
	length int
	floats bool
}

// NewPolicies indexes the policies of a set, for a broker of the given version.
func NewPolicies(s *Set, v Version) *Policies {
	ps := &Policies{version: v, groups: map[policyGroup]*policyIndex{}}
	for p := range Each[AnyPolicy](s) {
		ps.Swap(nil, p)
	}
	return ps
}

// Swap takes one policy out and puts another in. Either may be nil.
func (ps *Policies) Swap(out, in AnyPolicy) {
	if out != nil {
		index, literal := ps.slot(out)
		index.byLiteral[literal] = slices.DeleteFunc(index.byLiteral[literal], func(r *Rule) bool { return r.Name == out.Terms().Name })
	}
	if in != nil {
		index, literal := ps.slot(in)
		index.byLiteral[literal] = append(index.byLiteral[literal], in.Terms())
		if shape := (literalShape{len(literal.Text), literal.Floats}); !slices.Contains(index.shapes, shape) {
			index.shapes = append(index.shapes, shape)
		}
	}
}

func (ps *Policies) slot(p AnyPolicy) (*policyIndex, Literal) {
	group := policyGroup{p.ID().Kind, p.Terms().Vhost}
	if ps.groups[group] == nil {
		ps.groups[group] = &policyIndex{byLiteral: map[Literal][]*Rule{}}
	}
	return ps.groups[group], p.Terms().Literal()
}

// Literal returns text that every name holds which the rule's pattern matches.
func (r *Rule) Literal() Literal {
	if pattern, err := CompilePattern(r.Pattern); err == nil {
		return pattern.literal
	}
	return Literal{}
}

// Selecting returns the rules of one kind that select an object.
func (ps *Policies) Selecting(kind Kind, o Object) []*Rule {
	id := o.ID()
	index := ps.groups[policyGroup{kind, id.Vhost}]
	if index == nil {
		return nil
	}
	var rules []*Rule
	for _, shape := range index.shapes {
		for at := 0; at+shape.length <= len(id.Name) && (at == 0 || shape.floats); at++ {
			text := id.Name[at : at+shape.length]
			for _, r := range index.byLiteral[Literal{text, shape.floats}] {
				if first := strings.Index(id.Name, text) == at; first && r.Selects(o) {
					rules = append(rules, r)
				}
			}
		}
	}
	return rules
}

// Winners returns the rule of one kind that applies to an object, if any. On a
// tie it returns all that share the highest priority, since the broker may pick
// any of them.
func (ps *Policies) Winners(kind Kind, o Object) []*Rule {
	var best []*Rule
	for _, r := range ps.Selecting(kind, o) {
		if q, ok := o.(*Queue); ok && r.SkippedBy(q.Type, ps.version) != "" {
			continue
		}
		switch {
		case len(best) == 0 || r.Priority > best[0].Priority:
			best = []*Rule{r}
		case r.Priority == best[0].Priority:
			best = append(best, r)
		}
	}
	return best
}

func (ps *Policies) definitions(kind Kind, o Object) []Table {
	tables := []Table{nil}
	for i, r := range ps.Winners(kind, o) {
		tables = append(tables[:i], r.Definition)
	}
	return tables
}

// Settings is what governs a queue or exchange once its arguments, its policy
// and its operator policy are merged. The keys are policy keys.
type Settings Table

// Effective returns the settings of a queue or exchange. There is one result
// for each way in which ties can fall, and never none.
func (ps *Policies) Effective(o Object) []Settings {
	var arguments Table
	var queueType string
	operators := []Table{nil}
	switch t := o.(type) {
	case *Queue:
		arguments, queueType, operators = t.Arguments, t.Type, ps.definitions(KindOperatorPolicy, o)
	case *Exchange:
		arguments = t.Arguments
	}
	var outcomes []Settings
	for _, policy := range ps.definitions(KindPolicy, o) {
		for _, operator := range operators {
			s := Settings{}
			maps.Copy(s, policy)
			for key, value := range operator {
				s[key] = lower(s[key], value)
			}
			for argument, value := range arguments {
				if key, ok := PolicyTwin(argument); ok {
					s[key] = ps.Merge(queueType, key, value, s[key])
				}
			}
			outcomes = append(outcomes, s)
		}
	}
	return outcomes
}

// Merge returns the value in effect when an argument and a policy set one key.
func (ps *Policies) Merge(queueType, key string, argument, policy any) any {
	if policy == nil {
		return argument
	}
	switch key {
	case MaxLength, MessageTTL, MaxLengthBytes, Expires, DeliveryLimit, "consumer-timeout", "max-in-memory-length", "max-in-memory-bytes":
		if queueType == Stream || key == Expires && queueType == Quorum && ps.version.Before(Version{4}) {
			return policy
		}
		return lower(argument, policy)
	case Overflow:
		if queueType == Quorum {
			return policy
		}
	case MaxAge, "stream-max-segment-size-bytes", "stream-filter-size-bytes", "initial-cluster-size", "queue-leader-locator":
		return policy
	}
	return argument
}

// lower returns the lower of two limits, where a negative one is no limit. For
// anything but two numbers it returns b.
func lower(a, b any) any {
	x, aIsNumber := a.(int64)
	y, bIsNumber := b.(int64)
	if aIsNumber && bIsNumber && x >= 0 && (x < y || y < 0) {
		return a
	}
	return b
}

// Limit returns a numeric setting; an age is in seconds.
func (s Settings) Limit(key string) (int64, bool) {
	if text, ok := s[key].(string); ok {
		return ageSeconds(text)
	}
	n, ok := s[key].(int64)
	return n, ok && n >= 0
}

// Text returns a textual setting.
func (s Settings) Text(key string) (string, bool) { return Table(s).Text(key) }

// DropsHead reports whether a full queue discards its oldest messages rather
// than refusing new ones.
func (s Settings) DropsHead(queueType string) bool {
	return s[Overflow] != RejectPublish && (s[Overflow] != rejectPublishDLX || queueType != Classic)
}
