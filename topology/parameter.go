package topology

import (
	"strconv"
	"strings"
)

// KindParameter is the kind of Parameter.
const KindParameter Kind = "parameter"

// LimitsComponent is the runtime parameter that holds a vhost's limits.
const LimitsComponent = "vhost-limits"

var parameterKind = KindInfo{Kind: KindParameter, Default: &Parameter{}, Section: "parameters", Writer: Policymaker}

// Parameter is a runtime parameter that has no kind of its own.
type Parameter struct {
	Meta
	Component string `json:"component" attr:"component,required,identity"`
	Value     Value  `json:"value" attr:"value,required"`
}

// ID implements Object.
func (p *Parameter) ID() ID {
	return ID{Kind: KindParameter, Vhost: p.Vhost, Name: p.Name, Key: "of " + strconv.Quote(p.Component)}
}

// Refs implements Object.
func (p *Parameter) Refs() []Ref { return nil }

// Check implements Object.
func (p *Parameter) Check(c *Checker) {
	c.name()
	switch kind := KindOfComponent(p.Component); {
	case strings.Trim(p.Component, ".") == "":
		c.Invalid("component", "%q is not a component.", p.Component).Fix("Name the plugin's component.")
	case kind.Kind != KindParameter:
		c.Invalid("component", "The component %q has a block of its own.", p.Component).Fix("Write a %s block.", kind.Kind)
	case p.Component == "policy":
		c.Invalid("component", "The component %q has a block of its own.", p.Component).Fix("Write a policy block.")
	case p.Component == LimitsComponent:
		c.Invalid("component", "Limits are an attribute of the vhost.").Fix("Set limits in the vhost block.")
	case p.Component == "federation-upstream-set":
		c.plugin("component", federationPlugins...)
	}
}

// KindOfComponent returns the kind that runtime parameters of a component have.
func KindOfComponent(component string) *KindInfo {
	for _, k := range Kinds {
		if k.Component == component && component != "" {
			return k
		}
	}
	return KindParameter.Info()
}
