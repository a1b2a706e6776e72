package spec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"rmqtf/topology"
)

func (l *loader) settings(s scope, block *hclsyntax.Block) {
	if !l.checkBlock(block, 0) {
		return
	}
	var name string
	if l.attribute(s, block, "cluster_name", &name) {
		attr := block.Body.Attributes["cluster_name"]
		if other := l.Config.ClusterName; name == "" {
			l.reject(attr, errors.New("it is empty"))
		} else if other != "" && other != name {
			l.errorf(topology.Duplicate, attr.NameRange, "Another block sets cluster_name to %q.", other).Fix("Set it in one place.")
		}
		l.Config.ClusterName = name
	}
	l.origins = append(l.origins, origin{block: block})
	l.rules(s, block)
}

// rules adds a block's prune, ignore and allow to those of its scope.
func (l *loader) rules(s scope, block *hclsyntax.Block) {
	rules := l.Config.Rules[s.vhost]
	rules.Prune = append(rules.Prune, l.addresses(s, block, "prune")...)
	rules.Ignore = append(rules.Ignore, l.addresses(s, block, "ignore")...)
	var allow topology.Table
	l.attribute(s, block, "allow", &allow)
	for _, code := range allow.Keys() {
		attr := block.Body.Attributes["allow"]
		list, isList := allow[code].([]any)
		if !isList {
			l.reject(attr, fmt.Errorf(`%q needs a list of addresses, such as ["orders"]`, code))
		}
		for _, item := range list {
			text, _ := item.(string)
			a, err := topology.ParseAllowance(code + "=" + text)
			if err == nil && a.Code == topology.DataLoss && strings.Contains(a.Address.Pattern, "*") {
				err = errors.New("in the files, data-loss takes exact names, so that it cannot cover a queue that nobody reviewed")
			}
			if l.reject(attr, err); err == nil {
				a.Place = place(attr.NameRange)
				rules.Allow = append(rules.Allow, a)
			}
		}
	}
	l.Config.Rules[s.vhost] = rules
}

func (l *loader) addresses(s scope, block *hclsyntax.Block, name string) (addresses topology.Addresses) {
	var texts []string
	l.attribute(s, block, name, &texts)
	for _, text := range texts {
		a, err := topology.ParseAddress(text)
		topLevel := err == nil && a.Kind != "" && a.Kind.Info().TopLevel
		switch {
		case err != nil:
		case topLevel && block.Type != "settings":
			err = fmt.Errorf("%q is about a top-level kind, so it belongs in the settings block", text)
		case !topLevel && block.Type == "settings":
			err = fmt.Errorf("here an address starts with its kind, one of %s, as in %q", strings.Join(blockNames(true), ", "), "user:"+a.Pattern)
		}
		if l.reject(block.Body.Attributes[name], err); err == nil {
			addresses = append(addresses, a)
		}
	}
	return addresses
}
