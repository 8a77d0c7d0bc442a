"""The ServerApp."""

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from server.loop import RoundLoop

UNTIL = "until-round"


def create_app(loop: RoundLoop) -> ServerApp:
    """A ServerApp that runs `loop` to its end, or up to the run config's `until-round`."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        until = context.run_config.get(UNTIL)
        loop.run(grid, None if until is None else int(until))

    return app
