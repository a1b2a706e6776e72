package topology

import "slices"

// Config is the desired topology: what the files say.
type Config struct {
	Objects *Set
	// External objects are declared, but belong to someone else.
	External map[ID]bool
	// Unchecked objects depend on a value that is not set. The text says which.
	Unchecked map[ID]string
	// Rules are by vhost. Those of "" govern the top-level kinds.
	Rules map[string]Rules
	// ClusterName, if set, is the only cluster that may be touched.
	ClusterName  string
	Expectations []Expectation
}

// Rules say what happens to undeclared objects, and what is consented to.
type Rules struct {
	Prune, Ignore Addresses
	Allow         []Allowance
}

// NewConfig returns a configuration that declares the objects and nothing else.
func NewConfig(objects *Set) *Config {
	return &Config{Objects: objects, External: map[ID]bool{}, Unchecked: map[ID]string{}, Rules: map[string]Rules{}}
}

// Vhosts lists the declared vhosts in order.
func (c *Config) Vhosts() []string {
	var names []string
	for id := range c.Objects.Of(KindVhost) {
		names = append(names, id.Name)
	}
	slices.Sort(names)
	return names
}

// Reach lists the vhosts whose contents a plan needs. It is nil for all of them,
// which is when vhosts may be pruned.
func (c *Config) Reach() []string {
	if slices.ContainsFunc(c.Rules[""].Prune, func(a Address) bool { return a.Kind == KindVhost }) {
		return nil
	}
	return append([]string{}, c.Vhosts()...)
}

// Router routes through the declared objects alone.
func (c *Config) Router() *Router {
	objects := c.Objects.Clone()
	SetQueueTypes(objects)
	return NewRouter(objects, assumedVersion)
}

// Manages reports whether the object is declared and not external.
func (c *Config) Manages(id ID) bool { return c.Objects.Has(id) && !c.External[id] }

// Allow marks the findings that the files or the extra allowances consent to,
// and returns the allowances that did so.
func (c *Config) Allow(findings Findings, extra []Allowance) (used map[Allowance]bool) {
	used = map[Allowance]bool{}
	for _, f := range findings {
		sources := [][]Allowance{extra, c.Rules[f.ID.Scope()].Allow}
		if f.ID.Kind == KindVhost || f.WithVhost {
			sources = append(sources, c.Rules[""].Allow)
		}
		for _, allowances := range sources {
			for _, a := range allowances {
				if a.Covers(f) {
					f.Allowed, used[a] = true, true
				}
			}
		}
	}
	return used
}

// Supersede returns what a broker would hold had it been set up by an earlier
// version of the configuration. What was unchecked there becomes so in c.
func (c *Config) Supersede(earlier *Config) *Set {
	objects := earlier.Objects.Clone()
	SetQueueTypes(objects)
	for id := range earlier.External {
		switch now := c.Objects.Get(id); {
		case c.Manages(id):
			c.Unchecked[id] = "it was external, so only the broker knows what it is like"
		case now != nil:
			objects.Put(now)
		case id.Kind != KindVhost:
			objects.Remove(id)
		}
	}
	for id, reason := range earlier.Unchecked {
		if c.Objects.Has(id) {
			c.Unchecked[id] = reason
		}
	}
	return objects
}
