"""The web application on a socket that `serve` has opened: `python -m shiftaudit.web DESCRIPTOR ROOT`."""

import os
import sys
from pathlib import Path

from shiftaudit.integrations.servers.asgi_server import run_asgi_server
from shiftaudit.integrations.servers.consoles import CONSOLES_VARIABLE, Consoles
from shiftaudit.services.job_dispatcher import JobDispatcher
from shiftaudit.web.app import create_app

descriptor, root = sys.argv[1:]
dispatcher = JobDispatcher(Path(root))
app = create_app(Path(root), dispatcher.dispatch_job, Consoles.model_validate_json(os.environ.pop(CONSOLES_VARIABLE)))
dispatcher.resume_jobs()
run_asgi_server(app, int(descriptor))
