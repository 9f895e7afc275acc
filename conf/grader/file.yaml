# Your own grades, from 0 to 1. A run writes the answers that lack one to this sheet (.csv or .xlsx), and stops.
name: file
path: ${output_dir}/grades.csv
