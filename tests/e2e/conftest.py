import pytest
from harness import App


@pytest.fixture
def app(tmp_path):
    application = App(tmp_path)
    yield application
    if application.process is not None:
        if application.process.poll() is None:
            application.kill()
        assert "Sanitizer" not in application.log() and "runtime error" not in application.log()
