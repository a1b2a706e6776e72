package spec

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/unicode/norm"
)

// HCL's values forget two things that matter to a broker. They put strings in
// Unicode normal form C, while names and keys are bytes; and they hold 1.0 as 1,
// while a double and an integer are different values. Both survive evaluation
// in disguise, and toValue takes the disguise off.
const (
	// shieldRune, a noncharacter, precedes the decimal code of a rune that
	// normalisation must not touch.
	shieldRune = '\uFDD0'
	// floatPrecision is a precision that no other number has.
	floatPrecision = 511
)

var shielded = regexp.MustCompile(string(shieldRune) + `\d{7}`)

func shield(text string) string {
	if norm.NFC.IsNormalString(text) && !strings.ContainsRune(text, shieldRune) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if r < utf8.RuneSelf {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "%c%07d", shieldRune, r)
		}
	}
	return b.String()
}

func unshield(text string) string {
	if !strings.ContainsRune(text, shieldRune) {
		return text
	}
	return shielded.ReplaceAllStringFunc(text, func(match string) string {
		code, _ := strconv.ParseInt(match[utf8.RuneLen(shieldRune):], 10, 32)
		return string(rune(code))
	})
}

// prepare makes parsed source exact and its loops finite, and reports keys that
// an object repeats, of which HCL would silently keep the last.
func prepare(root hclsyntax.Node, src []byte, iterations *int) hcl.Diagnostics {
	var loops []*hclsyntax.ForExpr
	var calls []*hclsyntax.FunctionCallExpr
	diags := hclsyntax.VisitAll(root, func(node hclsyntax.Node) hcl.Diagnostics {
		switch n := node.(type) {
		case *hclsyntax.LiteralValueExpr:
			return disguise(n, n.SrcRange.SliceBytes(src))
		case *hclsyntax.ForExpr:
			loops = append(loops, n)
		case *hclsyntax.FunctionCallExpr:
			calls = append(calls, n)
		case *hclsyntax.ObjectConsExpr:
			return repeatedKeys(n, src)
		}
		return nil
	})
	for _, loop := range loops {
		loop.CollExpr = metered{visible(loop.CollExpr), iterations}
	}
	for _, call := range calls {
		shortcut(call)
	}
	return diags
}

func disguise(n *hclsyntax.LiteralValueExpr, source []byte) hcl.Diagnostics {
	switch n.Val.Type() {
	case cty.Number:
		if !bytes.ContainsAny(source, ".eE") {
			return nil
		}
		// Written out, 1e999999999 would take a gigabyte.
		const doubleRange = 1024
		number := n.Val.AsBigFloat()
		if exponent := number.MantExp(nil); number.IsInf() || max(exponent, -exponent) > doubleRange {
			return hcl.Diagnostics{limitExceeded(n.SrcRange, "The number is beyond the range of a double")}
		}
		if bytes.ContainsRune(source, '.') {
			n.Val = cty.NumberVal(number.SetPrec(floatPrecision))
		}
	case cty.String:
		if !bytes.ContainsFunc(source, func(r rune) bool { return r >= utf8.RuneSelf || r == '\\' }) {
			return nil
		}
		raw, _ := hclsyntax.ParseStringLiteralToken(hclsyntax.Token{Type: hclsyntax.TokenQuotedLit, Bytes: source})
		if cty.NormalizeString(raw) == n.Val.AsString() {
			n.Val = cty.StringVal(shield(raw))
		}
	}
	return nil
}

func repeatedKeys(object *hclsyntax.ObjectConsExpr, src []byte) (diags hcl.Diagnostics) {
	seen := make(map[string]bool, len(object.Items))
	for _, item := range object.Items {
		at := item.KeyExpr.Range()
		key := string(bytes.Trim(at.SliceBytes(src), `"`))
		if seen[key] {
			diags = diags.Append(&hcl.Diagnostic{
				Severity: hcl.DiagError, Subject: &at, Summary: "Repeated key",
				Detail: fmt.Sprintf("The key %q is set twice in this map. Remove one.", key),
			})
		}
		seen[key] = true
	}
	return diags
}
