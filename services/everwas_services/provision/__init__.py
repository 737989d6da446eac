"""Finding or fetching what cannot come in a wheel: Java, Neo4j and spaCy's models."""

from everwas_services.provision.jars import neo4j_runtime
from everwas_services.provision.language import spacy_models

__all__ = ["neo4j_runtime", "spacy_models"]
