"""Each launch asks `is_reachable` about the very kernel that it would instantiate."""

import re

import pytest

from excerpts import arguments, enclosed, patched

BERT = "onnxruntime/contrib_ops/cuda/bert/"
FLASH = BERT + "flash_attention/flash_fwd_launch_template.h"
LEAN = BERT + "lean_attention/lean_fwd_launch_template.h"
# What each of the rule's parameters means, in words of the condition that ORT switches on.
MEANING = {
    "causal": "is_causal",
    "local": "window_size_left",
    "softcap": "softcap",
    "split": "num_splits",
    "append_kv": "knew_ptr",
    "even_mn": "is_even_MN",
    "even_k": "is_even_K",
}
PLAIN = {
    "bf16": "kIsBf16<Kernel_traits>",
    "split_kv_kernel": "false",
    "split": "false",
    "append_kv": "false",
    "causal": "Is_causal",
}


@pytest.mark.parametrize(
    ("path", "rule", "launch", "fixed"),
    [
        (FLASH, BERT + "flash_attention/reachable.h", "run_flash_fwd", PLAIN),
        (
            FLASH,
            BERT + "flash_attention/reachable.h",
            "run_flash_splitkv_fwd",
            {"bf16": PLAIN["bf16"], "split_kv_kernel": "true"},
        ),
        (LEAN, LEAN, "run_lean_fwd", {}),
    ],
    ids=["flash", "split flash", "lean"],
)
def test_each_switch_is_passed_in_its_own_place(path, rule, launch, fixed, ort, kit):
    read = patched(ort, kit)
    parameters = [text.split()[-1] for text in arguments(read(rule), "constexpr bool is_reachable")]
    given = arguments(enclosed(read(path), f"void {launch}("), "!is_reachable")
    original = enclosed((ort / path).read_text(), f"void {launch}(")
    condition_of = {
        name: text for text, name in re.findall(r"_SWITCH\((.*), (\w+), \[&\]", original)
    }
    for parameter, argument in zip(parameters, given, strict=True):
        if parameter in fixed:
            assert argument == fixed[parameter]
        else:
            assert MEANING[parameter] in condition_of[argument.split()[0]], parameter
