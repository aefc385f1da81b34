// Upper bounds on the evaluations that a request spends with a fast simulator, without the retries
// of failed ones. The constants are the workers' defaults.

const ANALYSIS_DESIGN_COUNT = 256;
const ANALYSIS_SCENARIO_COUNT = 128;
// With more variables, an analysis adds as many of the known designs as it samples new ones.
const MAX_SPACE_FILLING_VARIABLES = 2;
const PREDICTION_SCENARIO_COUNT = 16;
const NOISY_PREDICTION_COUNT = 256;
const SOBOL_SAMPLE_COUNT = 4096;

/** Returns the cost of evaluating an analysis' designs in `scenarioCount` scenarios. */
export function getScenarioCost({ variables }, scenarioCount) {
  const factor = variables.length > MAX_SPACE_FILLING_VARIABLES ? 2 : 1;
  return factor * ANALYSIS_DESIGN_COUNT * scenarioCount;
}

export function getAnalysisCost(spec, conditionCount) {
  return getScenarioCost(spec, ANALYSIS_SCENARIO_COUNT + conditionCount);
}

export function getPredictionCost({ uncertainties }, isNoisy) {
  if (isNoisy) return NOISY_PREDICTION_COUNT;
  return uncertainties.length ? PREDICTION_SCENARIO_COUNT : 1;
}

export function getSensitivityCost({ variables, uncertainties }) {
  return SOBOL_SAMPLE_COUNT * (1 + variables.length + uncertainties.length);
}
