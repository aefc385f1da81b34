"""The mode and the constants of a search."""

from dataclasses import dataclass, field

from steelyard_engine.preference import PreferenceConfig
from steelyard_engine.space import Space


@dataclass(frozen=True)
class InitialSearchConfig:
    """The constants of `explore`, apart from those of its Pareto front approximation."""

    sample_size: int = 512
    # Under a budget, this fraction is sampled, so that evaluations remain for the evolution.
    sample_budget_fraction: float = 0.25
    max_sampling_attempts: int = 8
    # Sampling repeats until this many designs succeed, and evolution until this many are feasible.
    min_design_count: int = 64
    max_feasibility_generations: int = 60
    feasibility_offspring_count: int = 256
    max_archive_size: int = 512
    # If a smaller fraction of the sample is feasible, a search with relaxed constraints runs first.
    thin_feasible_fraction: float = 0.02
    # It tolerates this quantile of the violations, and spends this fraction of the budget.
    tolerance_quantile: float = 0.2
    relaxed_budget_fraction: float = 0.5
    max_projected_designs: int = 192
    # The expected number of evaluations that projecting a design takes, for each variable.
    projection_cost_per_variable: int = 16


@dataclass(frozen=True)
class DecompositionSearchConfig:
    """The constants of the decomposition search. Elite and offspring counts are per subproblem."""

    subproblem_count: int = 192
    elite_count: int = 8
    offspring_count: int = 2
    base_generations: int = 20
    generations_per_variable: int = 3
    max_generations: int = 100
    nadir_update_interval: int = 4
    log_weight_std_range: tuple[float, float] = (0.2, 1.5)
    min_sum_coefficient: float = 0.02
    single_objective_repeats: int = 4
    final_tolerance_fraction: float = 2e-3


@dataclass(frozen=True)
class NsgaConfig:
    """The constants of the a posteriori search."""

    max_nsga2_objectives: int = 3
    nsga2_population_size: int = 200
    nsga3_population_size: int = 400
    generation_count: int = 150


@dataclass(frozen=True)
class IncrementalSearchConfig:
    """The constants of `improve`. Elite and offspring counts are per criterion."""

    generation_count: int = 8
    elite_count: int = 16
    offspring_count: int = 64
    max_added_designs: int = 24


@dataclass(frozen=True)
class SimulationConfig:
    """The constants of retries and of noise detection."""

    max_retries: int = 4
    # Failed rows are retried only while one of this many recovers. After twice as many retries
    # without any recovery, failures count as deterministic.
    retry_sample_size: int = 32
    noise_sample_size: int = 8
    # Two replicates differ if they do by this fraction of the output's spread or magnitude.
    noise_threshold: float = 1e-4


@dataclass(frozen=True)
class ReplicationConfig:
    """The constants of a search with a noisy simulator. A row is one simulator evaluation."""

    search_replicate_count: int = 4
    search_budget_fraction: float = 0.4
    # Successive halving starts with this many designs, and spends this many rows in each stage.
    race_design_count: int = 512
    stage_row_count: int = 2**13
    single_objective_finalist_count: int = 8
    finalist_count: int = 128
    final_designs_per_objective: int = 16
    # A menu favors the design with the most favorable error among about this many neighbors, so
    # intervals hold simultaneously for that many.
    max_rival_count: int = 3
    # Replicates are averaged in this many batches, whose spread gives the standard error.
    batch_count: int = 16
    confidence: float = 0.9
    # Constraints must hold this many standard errors from the mean outputs.
    selection_z_score: float = 2.5
    final_z_score: float = 1.645


@dataclass(frozen=True)
class ReliabilityConfig:
    """The constants of a search under a chance constraint. A row is a design in one scenario."""

    # Each round adds critical scenarios at this fraction of the tolerated failure probability.
    pilot_failure_fractions: tuple[float, ...] = (0.95, 0.9, 0.85, 0.8)
    full_failure_fractions: tuple[float, ...] = (0.7, 0.5)
    pilot_design_count: int = 2048
    pilot_budget_fraction: float = 0.1
    full_budget_fraction: float = 0.5
    probe_design_count: int = 8
    max_rejected_fraction: float = 0.1
    # The rows that verify the initial archive, and the designs among which they are divided.
    formula_row_count: int = 2**24
    simulator_row_count: int = 2**17
    verified_design_count: int = 128
    # An incremental search verifies with this fraction of those rows.
    incremental_row_fraction: float = 0.125
    # An archived design is on the boundary if it fails at least this fraction of what is tolerated.
    boundary_failure_fraction: float = 0.6


@dataclass(frozen=True)
class EstimationConfig:
    """The constants of a `DesignEstimator`."""

    simulation: SimulationConfig = SimulationConfig()
    replication: ReplicationConfig = ReplicationConfig()
    reliability: ReliabilityConfig = ReliabilityConfig()


DEFAULT_ESTIMATION_CONFIG = EstimationConfig()


@dataclass(frozen=True)
class SearchConfig:
    """With `a_posteriori`, all queries come from one Pareto front that is computed in advance."""

    preferences: PreferenceConfig = field(default_factory=PreferenceConfig)
    a_posteriori: bool = False
    max_enumerated_designs: int = 4096
    initial: InitialSearchConfig = InitialSearchConfig()
    decomposition: DecompositionSearchConfig = DecompositionSearchConfig()
    nsga: NsgaConfig = NsgaConfig()
    incremental: IncrementalSearchConfig = IncrementalSearchConfig()

    def is_enumerable(self, space: Space) -> bool:
        """Return whether `space` is small enough to evaluate exhaustively."""
        return space.cardinality <= self.max_enumerated_designs


DEFAULT_SEARCH_CONFIG = SearchConfig()
