"""A variational GP for preferences in GPyTorch, trained by autograd."""

import math

import torch
from gpytorch.constraints import Positive
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import MaternKernel, ScaleKernel
from gpytorch.means import ZeroMean
from gpytorch.models import ApproximateGP
from gpytorch.optim import NGD
from gpytorch.variational import NaturalVariationalDistribution, VariationalStrategy
from torch import Tensor
from torch.optim import Rprop

from steelyard_engine.preference.comparisons import Comparisons
from steelyard_engine.preference.config import PaperPriorConfig
from steelyard_engine.preference.likelihood import Likelihood

# The joint covariance is formed for this many comparisons at a time, so the cost is linear in them.
_COMPARISON_BLOCK_SIZE = 128


class VariationalPreferenceGP(ApproximateGP):  # type: ignore[misc]
    """A zero-mean GP with a Matérn 5/2 ARD kernel and a whitened variational distribution.

    Inputs are normalized points, which `relevance` (k,) rescales. A new model equals its prior,
    with the hyperparameters at the medians of their hyperpriors.
    """

    def __init__(
        self, inducing_points: Tensor, relevance: Tensor, config: PaperPriorConfig
    ) -> None:
        strategy = VariationalStrategy(
            self,
            inducing_points,
            NaturalVariationalDistribution(len(inducing_points)),
            learn_inducing_locations=False,
            jitter_val=config.jitter,
        )
        # GPyTorch would otherwise perturb the initial mean with the global random generator.
        strategy.variational_params_initialized.fill_(1)
        super().__init__(strategy)
        self.relevance, self.config = relevance, config
        log_transform = Positive(transform=torch.exp, inv_transform=torch.log)
        self.mean_module = ZeroMean()
        self.covar_module = ScaleKernel(
            MaternKernel(nu=2.5, ard_num_dims=len(relevance), lengthscale_constraint=log_transform),
            outputscale_constraint=log_transform,
        )
        self.to(inducing_points)
        lengthscale = config.lengthscale_hyperprior.median * math.sqrt(len(relevance))
        self.covar_module.outputscale = relevance.new_tensor(config.amplitude_hyperprior.median**2)
        self.covar_module.base_kernel.lengthscale = relevance.new_tensor(lengthscale)

    @property
    def amplitude(self) -> Tensor:
        """The prior standard deviation of the utility."""
        amplitude: Tensor = self.covar_module.outputscale.sqrt()
        return amplitude

    @property
    def lengthscales(self) -> Tensor:
        """The lengthscales (k,) of the rescaled points."""
        lengthscales: Tensor = self.covar_module.base_kernel.lengthscale[0]
        return lengthscales

    def forward(self, points: Tensor) -> MultivariateNormal:
        """Return the prior at `points` (n, k)."""
        inputs = points * self.relevance
        return MultivariateNormal(self.mean_module(inputs), self.covar_module(inputs))

    def compute_elbo(self, comparisons: Comparisons, likelihood: Likelihood) -> Tensor:
        """Return the evidence lower bound of `comparisons`."""
        means, variances = [], []
        for start in range(0, len(comparisons), _COMPARISON_BLOCK_SIZE):
            rows = slice(start, start + _COMPARISON_BLOCK_SIZE)
            block = Comparisons(comparisons.winners[rows], comparisons.losers[rows])
            joint = self(block.points, diag=False)
            covariance = block.compute_differences(joint.covariance_matrix)
            means.append(block.compute_differences(joint.mean))
            variances.append(block.compute_differences(covariance, dim=1).diagonal())
        expected_log_likelihood = likelihood(torch.cat(means), torch.cat(variances)).value.sum()
        elbo: Tensor = expected_log_likelihood - self.variational_strategy.kl_divergence()
        return elbo

    def compute_log_hyperprior(self) -> Tensor:
        """Return the log density of the log hyperparameters, up to a constant."""
        relative_lengthscales = self.lengthscales / math.sqrt(len(self.relevance))
        return (
            self.config.amplitude_hyperprior.compute_log_density(self.amplitude)
            + self.config.lengthscale_hyperprior.compute_log_density(relative_lengthscales).sum()
        )


def train_model(
    model: VariationalPreferenceGP, comparisons: Comparisons, likelihood: Likelihood
) -> None:
    """Maximize the ELBO plus the log hyperprior, in place.

    Natural-gradient steps on the variational distribution alternate with Rprop steps on the log
    hyperparameters.
    """
    config = model.config
    natural_gradient = NGD(model.variational_parameters(), 1, config.natural_gradient_step_size)
    rprop = Rprop(model.hyperparameters(), config.rprop_step_size)
    for step in range(1, config.step_count + 1):
        model.zero_grad()
        loss = -model.compute_elbo(comparisons, likelihood) - model.compute_log_hyperprior()
        loss.backward()
        natural_gradient.step()
        if step in config.hyperparameter_steps:
            rprop.step()
