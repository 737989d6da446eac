"""Prints facts drawn at random from a running instance, with the text that each came from, to be labelled."""

import argparse
import random

from everwas import Client


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scopes", nargs="+")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with Client() as client:
        facts = {
            fact.id: fact
            for scope in options.scopes
            for entity in client.entities(scope=scope)
            for fact in client.relations(entity.id)
        }
        drawn = random.Random(options.seed).sample(sorted(facts), min(options.count, len(facts)))
        print(f"{len(drawn)} of {len(facts)} facts")
        for number, fact in enumerate(map(facts.__getitem__, drawn), 1):
            (source,) = client.fetch([fact.source])
            print(f"{number}. {fact.subject} | {fact.predicate} | {fact.object}\n   [{source.title}] {fact.evidence}")


if __name__ == "__main__":
    main()
