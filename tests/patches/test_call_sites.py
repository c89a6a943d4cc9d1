"""Lean attention asks `is_reachable` about the very kernel that it would instantiate."""

import re

from excerpts import arguments, enclosed, patched

BERT = "onnxruntime/contrib_ops/cuda/bert/"
LEAN = BERT + "lean_attention/lean_fwd_launch_template.h"
# What each of the rule's parameters means, in words of the condition that ORT switches on.
MEANING = {
    "causal": "is_causal",
    "append_kv": "knew_ptr",
    "even_mn": "is_even_MN",
    "even_k": "is_even_K",
}


def test_each_switch_is_passed_in_its_own_place(ort, kit):
    ours = patched(ort, kit)(LEAN)
    parameters = [text.split()[-1] for text in arguments(ours, "constexpr bool is_reachable")]
    given = arguments(enclosed(ours, "void run_lean_fwd("), "!is_reachable")
    original = enclosed((ort / LEAN).read_text(), "void run_lean_fwd(")
    condition_of = {
        name: text for text, name in re.findall(r"_SWITCH\((.*), (\w+), \[&\]", original)
    }
    for parameter, argument in zip(parameters, given, strict=True):
        assert MEANING[parameter] in condition_of[argument.split()[0]], parameter
