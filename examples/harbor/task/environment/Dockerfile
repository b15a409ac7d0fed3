FROM debian
RUN apt-get update && apt-get install --yes --no-install-recommends python3-pytest
WORKDIR /app
COPY orders.csv .
ENV TOTAL_FILE=/app/total.txt
