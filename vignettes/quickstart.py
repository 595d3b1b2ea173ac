"""How many combinations of a car's specifications does it take to predict its fuel economy?"""

import adrstats as adr

cars = adr.datasets.load("auto_mpg")
result = adr.fit("mpg ~ displacement + horsepower + weight + acceleration + model_year", cars, index="sdr")
print(result.summary())
