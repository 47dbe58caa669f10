"""Prints a server's user_data as the installed Heat builds it: user_data.py FORMAT METADATA USER_DATA.

The lab has no Nova, so Heat never does this itself. FORMAT and USER_DATA are the server's properties
user_data_format and user_data, and METADATA is its metadata as JSON.
"""
import json
import sys
import warnings
from unittest import mock

CFN_URL = "https://127.0.0.1:28000/v1/"


def build(user_data_format: str, metadata: str, user_data: str) -> str:
    # Heat's modules warn as they load, and the first declares settings that the second reads.
    warnings.simplefilter("ignore")
    import heat.common.config  # noqa: F401
    from heat.engine.clients.os.nova import NovaClientPlugin

    plugin = mock.MagicMock()
    plugin.context.clients.client_plugin().get_cfn_metadata_server_url.return_value = CFN_URL

    return NovaClientPlugin.build_userdata(plugin, json.loads(metadata), user_data, user_data_format=user_data_format)


print(build(*sys.argv[1:]))
