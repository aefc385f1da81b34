# A hollow cantilever beam, 2 m long, with 5 kN at its tip.
name: beam
variables:
  - {name: height, low: 60, high: 300, step: 5, unit: mm}
  - {name: width, low: 40, high: 200, step: 5, unit: mm}
  - {name: wall, low: 2, high: 16, log: true, unit: mm}
  - {name: metal, choices: [steel, aluminium]}
objectives:
  - name: mass
    goal: minimize
    unit: kg
    formula: >
      2000 * (height * width - (height - 2 * wall) * (width - 2 * wall))
      * (7.85e-6 if metal == "steel" else 2.7e-6)
  - name: deflection
    goal: minimize
    unit: mm
    resolution: 0.05
    formula: >
      5000 * 2000 ** 3 / 3 / (210e3 if metal == "steel" else 70e3)
      / ((width * height ** 3 - (width - 2 * wall) * (height - 2 * wall) ** 3) / 12)
  - name: cost
    goal: minimize
    unit: EUR
    formula: 20 + mass * (1.5 if metal == "steel" else 7)
constraints:
  - deflection <= 10
  - mass <= 60
  - height <= 50 * wall
