import torch
from hypothesis import given
from hypothesis import strategies as st

from phosight.training.optimiser import orthogonalised


def newton_schulz(matrix):
    """The usual form, on the matrix itself."""
    matrix = matrix.double() / (matrix.double().norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
    return matrix.float()


sides = st.integers(2, 70)


@given(st.lists(st.tuples(sides, sides, st.integers(1, 70), st.sampled_from([0, 1e-6, 1, 1e4])), max_size=5))
def test_gram_matrices_give_the_usual_iteration_at_any_shape_rank_and_size(cases):
    torch.manual_seed(0)
    matrices = [size * torch.randn(rows, rank) @ torch.randn(rank, columns) for rows, columns, rank, size in cases]
    for matrix, result in zip(matrices, orthogonalised(matrices), strict=True):
        torch.testing.assert_close(result, newton_schulz(matrix), atol=2e-3, rtol=0)
