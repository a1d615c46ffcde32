"""From a patient's spreadsheet to a tailored encoder. Usage: patient_map.py [STEPS]"""

import sys
from pathlib import Path

import phosight

patient = phosight.PhospheneMap.read(Path(__file__).with_name("patient.csv"))
run = phosight.train(map=patient, max_active=16, steps=sys.argv[1] if sys.argv[1:] else None)
print(f"MSE {run.metrics['mse']:.4f} with {run.metrics['active']:.0%} of electrodes on; see {run.report}")
