from everwas.models.status import ModelChoice, Models, ModelState, Role
from everwas_services.api.gate import IsAdmin, Wired, router

routes = router("status", admin=None)
admin_routes = router("the whole instance (admin)", admin=True)


@routes.get("/models")
def list_models(admin: IsAdmin, services: Wired) -> Models:
    """The models in use, and whether each answers. It takes any key."""
    return services.checkup.states(admin=admin)


@admin_routes.put("/models/{role}")
def choose_model(role: Role, body: ModelChoice, services: Wired) -> ModelState:
    """Use another model from now on, if it answers. A new embedder embeds every record again, in the background."""
    services.switchboard.choose(role, body)
    return services.checkup.state(role, admin=True)


@admin_routes.delete("/models/{role}")
def reset_model(role: Role, services: Wired) -> ModelState:
    """Go back to the model that the service's environment names."""
    services.switchboard.choose(role, None)
    return services.checkup.state(role, admin=True)
