package topology

import "slices"

// KindGlobalParameter is the kind of GlobalParameter.
const KindGlobalParameter Kind = "global_parameter"

var globalParameterKind = KindInfo{
	Kind: KindGlobalParameter, Default: &GlobalParameter{}, Section: "global_parameters", Writer: Policymaker, TopLevel: true,
}

// GlobalParameter is a runtime parameter of the whole cluster.
type GlobalParameter struct {
	Name  string `json:"name"`
	Value Value  `json:"value" attr:"value,required"`
}

// ID implements Object.
func (p *GlobalParameter) ID() ID { return ID{Kind: KindGlobalParameter, Name: p.Name} }

// Refs implements Object.
func (p *GlobalParameter) Refs() []Ref { return nil }

func (p *GlobalParameter) system() bool {
	return slices.Contains([]string{"cluster_name", "cluster_tags", "internal_cluster_id", "imported_definition_hash_value"}, p.Name)
}

// normalize treats a value under a name such as "api-token" as a secret.
func (p *GlobalParameter) normalize() {
	if text, ok := p.Value.V.(string); ok {
		p.Value.V = Classify(p.Name, text)
	}
}

// Check implements Object.
func (p *GlobalParameter) Check(c *Checker) {
	c.name()
	if p.system() {
		c.Invalid("name", "The parameter %q belongs to the cluster itself.", p.Name).
			Fix("Set it in rabbitmq.conf. To pin the files to one cluster, use cluster_name in settings.")
	}
}
