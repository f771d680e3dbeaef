"""The OpenAPI page. It loads nothing from outside."""

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from app.api.problems import Problem


def serve_docs(app: FastAPI) -> None:
    app.mount("/docs/assets", StaticFiles(packages=[("app.web", "vendor/swagger-ui")]))

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title=app.title,
            swagger_js_url="docs/assets/swagger-ui-bundle.js",
            swagger_css_url="docs/assets/swagger-ui.css",
            swagger_favicon_url="static/icon.svg",
            swagger_ui_parameters={"validatorUrl": None},
        )

    generate = app.openapi

    def openapi() -> dict[str, object]:
        """Adds `Problem`, which FastAPI could list only as application/json."""
        schema = generate()
        problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        schema["components"]["schemas"]["Problem"] = problem
        del problem["$defs"]
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
