# The prices and the heat pump's efficiencies are illustrative.
name: A house near Denver
seed: 1
variables:
  - {name: insulation, low: 0.04, high: 0.30, step: 0.01, unit: m}
  - {name: glazing, choices: [double, triple]}
  - {name: south_window, low: 2, high: 16, step: 0.5, unit: m²}
  - {name: overhang, low: 0.1, high: 1.5, step: 0.1, unit: m}
  - {name: heating_set_point, low: 18, high: 22, step: 0.25, unit: °C}
  - {name: cooling_set_point, low: 24, high: 28, step: 0.25, unit: °C}
  - {name: air_change, low: 0.3, high: 1.2, step: 0.05, unit: 1/h}
uncertainties:
  # Three stations around one city stand in for the years that the house will see.
  - {name: weather, choices: [denver, golden, boulder]}
  - {name: occupants, choices: [2, 3, 4], weights: [3, 4, 3]}
  - {name: conductivity, triangular: {low: 0.032, mode: 0.036, high: 0.048}, unit: W/(m·K)}
  - {name: price, lognormal: {median: 0.20, sigma: 0.25}, unit: EUR/kWh}
objectives:
  # Insulation, windows and the overhang, and then ten years of electricity.
  - name: cost
    goal: minimize
    unit: EUR
    formula: >-
      52000 * insulation + (south_window + 6) * (620 if glazing == "triple" else 420)
      + 900 * overhang + 10 * price * energy
  - {name: energy, goal: minimize, unit: kWh/year, formula: "heating / 2.8 + cooling / 3.5"}
  - {name: discomfort, goal: minimize, unit: K·h/year}
constraints: ["peak_co2 <= 1000"]
simulator: {speed: slow, budget: 150}
baseline:
  insulation: 0.10
  glazing: double
  south_window: 8
  overhang: 0.3
  heating_set_point: 20
  cooling_set_point: 26
  air_change: 0.7
