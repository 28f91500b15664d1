"""Whole models, with no edits: one hash however they are run."""

import copy

import pytest
import torch

import isoarch_kernels as ik
import isoarch_kernels.torch as ikt
from suite.test_programs import FOLDER, inputs_for

from ..support import run_python
from .support import compiled, digest

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::FutureWarning")]
pytest.importorskip("transformers")
from .models import MODELS, build, for_the_suite, inputs_of  # noqa: E402

each_model = pytest.mark.parametrize("name", MODELS)
OPTIMISERS = [
    lambda weights: torch.optim.AdamW(weights, 1e-3),
    lambda weights: torch.optim.Adam(weights, 1e-3, weight_decay=0.1, foreach=True),
    lambda weights: torch.optim.SGD(weights, 1e-2, momentum=0.9, nesterov=True),
]


def trained(name, wrap=lambda model: model):
    model, batch = build(name)
    function, losses = wrap(model.train()), []
    for optimiser in (make(model.parameters()) for make in OPTIMISERS):
        for _ in range(2):
            optimiser.zero_grad()
            losses.append(function(**batch).loss)
            losses[-1].backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
    return losses, dict(model.state_dict())


def sampled(name):
    model, batch = build(name)
    options = {"do_sample": True, "top_k": 20, "top_p": 0.9, "temperature": 0.8, "use_cache": True}
    return model.eval().generate(batch["input_ids"], max_new_tokens=6, min_new_tokens=6, **options)


@each_model
def test_inference_is_the_same_eager_compiled_exported_and_in_any_batch(name, tmp_path):
    with ikt.same_bits(), torch.no_grad():
        model, batch = build(name)
        inputs = inputs_of(name, batch)
        logits = model.eval()(**inputs).logits
        fast = compiled(model)
        assert digest(fast(**inputs).logits) == digest(logits)
        for rows in (slice(0, 1), slice(1, 3)):
            part = {key: x[rows] for key, x in inputs.items()}
            assert (
                digest(model(**part).logits) == digest(fast(**part).logits) == digest(logits[rows])
            )
        with torch.inference_mode():
            assert digest(model(**inputs).logits) == digest(logits)
    ikt.export(model, (), inputs).save(tmp_path / "model.ik")
    for device in ("cpu", "oracle", "cuda-simulated"):
        program = ik.load(tmp_path / "model.ik", device)
        assert digest(program(*(x.numpy() for x in inputs.values()))[0]) == digest(logits), device


@each_model
def test_training_is_the_same_eager_and_compiled(name):
    with ikt.same_bits():
        losses, weights = trained(name)
        assert digest(trained(name, compiled)) == digest(losses, weights)
    assert losses[-1] < losses[0] + 0.1


@each_model
def test_errors_are_at_most_twice_pytorchs_own(name):
    model, batch = build(name)

    def run(model, dtype):
        given = {key: x.to(dtype) if x.is_floating_point() else x for key, x in batch.items()}
        output = model(**given)
        grads = torch.autograd.grad(output.loss, list(model.parameters()), materialize_grads=True)
        return output.logits.detach(), torch.cat([grad.flatten() for grad in grads])

    truths, theirs = (
        run(copy.deepcopy(model.eval()).double(), torch.float64),
        run(model, torch.float32),
    )
    with ikt.same_bits():
        ours = run(model, torch.float32)
    for truth, a, b in zip(truths, ours, theirs, strict=True):
        assert (a - truth).norm() <= 2 * (b - truth).norm()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["gpt2", "llama", "resnet"])
def test_half_precision_is_near_pytorchs_and_the_same_when_compiled(name, dtype):
    model, batch = build(name)
    model = model.eval().to(dtype)
    inputs = {
        k: x.to(dtype) if x.is_floating_point() else x for k, x in inputs_of(name, batch).items()
    }
    with torch.no_grad(), ikt.same_bits():
        logits = model(**inputs).logits
        assert digest(compiled(model)(**inputs).logits) == digest(logits)
    torch.testing.assert_close(logits, model(**inputs).logits, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_a_decoded_token_is_that_token_of_the_whole_sequence_even_past_1024(name):
    with ikt.same_bits(), torch.no_grad():
        model, tokens = build(name)[0].eval(), torch.randint(1, 60, (1, 1030))
        whole = model(tokens).logits
        for function in (model, compiled(model)):
            cache = function(tokens[:, :1022], use_cache=True).past_key_values
            for i in range(1022, 1028):
                step = function(tokens[:, i : i + 1], past_key_values=cache, use_cache=True)
                assert digest(step.logits[0, 0]) == digest(whole[0, i]), i


@each_model
def test_the_suites_stored_program_gives_the_live_models_bits(name):
    program = ik.load(FOLDER / f"{name}.ik")
    inputs = inputs_for(program)
    with ikt.same_bits():
        assert digest(for_the_suite(name)[0](*map(torch.tensor, inputs))) == digest(
            program(*inputs)
        )


def hashes(device="cpu", names=MODELS):
    with ikt.same_bits(device):
        found = {name: digest(trained(name)) for name in names}
        return found | {
            f"{n} sampled": digest(sampled(n)) for n in ("gpt2", "llama", "t5") if n in names
        }


def test_one_hash_under_any_threads_and_cpu_levels():
    code = "from tests.engine.torch.test_models import hashes; print(hashes())"
    least = {"ATEN_CPU_CAPABILITY": "default", "ISOARCH_KERNELS_CPU": "baseline"}
    assert run_python(code, OMP_NUM_THREADS="1", **least) == str(hashes())


def test_one_hash_on_the_cuda_simulator():
    assert hashes("cuda-simulated", ["gpt2"]) == hashes("cpu", ["gpt2"])
