Route #1: 2 10 11 4
Route #2: 9 8 6
Route #3: 12 14 3
Route #4: 13 5 1 7
Route #5: 15
Cost 441.7
